"""How each training row moves the answer for each other row."""
