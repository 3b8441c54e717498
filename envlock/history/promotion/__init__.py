"""The checks that an image must pass to be promoted."""
