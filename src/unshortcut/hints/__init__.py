"""What the user knows about the shortcut: pairs, edits that make pairs, and attributes."""
