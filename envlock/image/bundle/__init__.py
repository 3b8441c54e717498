"""Bundles, for sites with no network."""
