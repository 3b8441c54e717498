"""Show one URL, or one argument of a command, without its credentials."""

import re


def shown(url: str) -> str:
    """Return a URL without its login and query, even if a badly quoted password makes it invalid."""
    return re.sub(r"(?s)^(\w+://)?.*@", r"\1***@", url).partition("?")[0]
