"""Text, JSON and the checks of arguments. Nothing here knows of agents."""
