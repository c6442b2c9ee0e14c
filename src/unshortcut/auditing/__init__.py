"""What a model leans on: the checks, and the page that shows them."""
