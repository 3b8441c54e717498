"""Packages that come as source: fetching them, and seeing what their build needs."""
