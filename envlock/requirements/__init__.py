"""Reading what Python projects require, without running any of their code."""
