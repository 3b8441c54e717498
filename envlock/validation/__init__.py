"""Running the probe in an image, and judging what it saw."""
