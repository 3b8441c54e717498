"""Refreshing the catalog from its sources."""
