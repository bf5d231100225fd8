"""An agent's subprocess: how it starts, its pipes, and ending all that it started."""
