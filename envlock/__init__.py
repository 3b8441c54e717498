"""Solve, build and prove one PyTorch image for a fleet of mixed NVIDIA GPUs. The API is `envlock.api`."""

__version__ = "0.2.0"
