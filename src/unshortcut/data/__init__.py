"""Files to datasets: the only code that parses a user's files."""
