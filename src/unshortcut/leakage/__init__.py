"""Finding what would leak from training rows into test rows: subjects, order and copies."""
