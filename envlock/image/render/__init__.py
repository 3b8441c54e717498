"""Writing the Dockerfile and the files beside it."""
