"""Running a build in an engine."""
