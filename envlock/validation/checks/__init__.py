"""The checks that turn the probe's observations into findings."""
