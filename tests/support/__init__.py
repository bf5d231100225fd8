"""What the tests run against: scripted agents and scripted model servers."""
