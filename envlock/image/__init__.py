"""The image: its base, its inputs, its Dockerfile and its build."""
