"""What each program in a build step does to the environment. They are read, never run."""
