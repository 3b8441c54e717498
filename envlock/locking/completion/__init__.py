"""Completing the image: what its packages need besides one another."""
