"""A small interpreter for the shell scripts in Dockerfiles."""
