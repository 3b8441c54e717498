"""Packages that are compiled during the build."""
