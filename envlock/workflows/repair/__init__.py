"""`repair`: find the fewest limits under which a command passes, prove them, and write them."""
