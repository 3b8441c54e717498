"""Container engines and registries."""
