"""Reading package indexes."""
