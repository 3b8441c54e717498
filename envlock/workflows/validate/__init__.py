"""`validate`, on this host or through a scheduler."""
