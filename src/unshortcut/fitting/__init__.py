"""From a `Recipe` and some rows to a fitted model. Every command that fits goes through here."""
