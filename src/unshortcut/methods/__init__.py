"""Methods on arrays. Nothing here reads a file or knows about images."""
