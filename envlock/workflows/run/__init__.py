"""`run`: a command or a shell in the current image."""
