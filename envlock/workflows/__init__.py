"""One workflow for each command. They print nothing, and return what `--json` prints."""
