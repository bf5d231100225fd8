"""One module for each wire format. None of them does any I/O."""
