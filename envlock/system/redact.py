"""Keeping credentials out of anything that is shown or stored."""

import re


def redact(text: str) -> str:
    """Return the text without the user and password of any URL in it, or a URL's signed query."""
    if "://" not in text:
        return text
    text = re.sub(r"(?<=://)(?!git@)[^/\s\"]+@", "***@", text)
    return re.sub(
        r"(?i)([?&][\w-]*(?:token|signature|sig|key|credential|password)=)[^&\s\"']+", r"\1***", text
    )


def shown(url: str) -> str:
    """Return a URL without its user, password and query, even where a badly quoted password makes
    it invalid.
    """
    return re.sub(r"(?s)^(\w+://)?.*@", r"\1***@", url).partition("?")[0]
