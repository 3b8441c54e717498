"""Resolving requirements with uv or pip-tools."""
