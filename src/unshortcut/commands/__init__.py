"""One module a command: its flags, its function and its text."""
