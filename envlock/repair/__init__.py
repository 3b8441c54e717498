"""Finding the limits on packages under which a command passes."""
