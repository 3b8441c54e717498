"""Ordering an upgrade as steps of one element each."""
