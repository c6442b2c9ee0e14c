"""Files to data sets: the only code that parses a user's files."""
