"""A virtual environment of the lock's packages on this machine, outside any image."""
