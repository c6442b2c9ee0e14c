"""The types that every other package speaks in: rows, recipes, problems, folds and estimates."""
