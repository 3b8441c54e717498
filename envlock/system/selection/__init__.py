"""Which of the team's files go into an image. `rule.py` has the rule."""
