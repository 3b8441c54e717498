"""The steps by which `solve` works out a lock."""
