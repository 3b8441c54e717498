"""Reading wheels, to judge whether they fit the stack."""
