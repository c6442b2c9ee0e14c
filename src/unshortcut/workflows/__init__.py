"""One module a command: the only code that joins readers, encoders, methods and reports."""
