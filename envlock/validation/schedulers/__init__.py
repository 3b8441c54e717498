"""Validation through Slurm and Kubernetes."""
