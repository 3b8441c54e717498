"""The rules for capabilities, such as fp8."""
