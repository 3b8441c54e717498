"""What a build needs besides wheels: uv, Python and apt packages."""
