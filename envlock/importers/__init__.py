"""Reading what a team already has. Nothing that is read is ever run."""
