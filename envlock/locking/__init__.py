"""Working out a project's lock. Start reading at `solve.py`."""
