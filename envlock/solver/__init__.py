"""The search for a stack, and the conflicts and repairs when there is none."""
