"""Keeping credentials out of anything that is shown or stored."""

import re

from envlock.model.secrets import redact as redact


def shown(url: str) -> str:
    """Return a URL without its user, password and query, even where a badly quoted password makes
    it invalid.
    """
    return re.sub(r"(?s)^(\w+://)?.*@", r"\1***@", url).partition("?")[0]
