"""What runs may spend: budgets, prices, and the charging of one turn."""
