"""Finding the causes of an error in its log."""
