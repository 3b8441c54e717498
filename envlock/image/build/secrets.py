"""What a site gives a build and no layer may keep: index URLs, credentials, proxies and certificates."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from requests.utils import get_netrc_auth

from envlock.model.errors import InputError
from envlock.system.redact import redact
from envlock.system.settings import Settings

_PASSED_ON = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "UV_INSECURE_HOST")


class Secrets(NamedTuple):
    """`variables` become the secret `network`, which templates/tools/download.py reads."""

    variables: Mapping[str, str]
    certificates: str | None

    @property
    def on_loopback(self) -> bool:
        """Whether an index or a proxy is one that only the host's network reaches."""
        hosts = (urlsplit(value).hostname or "" for value in self.variables.values())
        return any(re.fullmatch(r"localhost|127\.[0-9.]+|::1", host) for host in hosts)

    def hide(self, text: str) -> str:
        for password in filter(None, (urlsplit(value).password for value in self.variables.values())):
            if len(password) > 5:  # A shorter one would blot out ordinary words.
                text = text.replace(password, "***").replace(unquote(password), "***")
        return redact(text)

    @contextmanager
    def as_options(self) -> Iterator[list[str]]:
        with tempfile.TemporaryDirectory(prefix="envlock-") as folder:
            network = Path(folder, "network")
            ca = Path(folder, "ca")
            network.write_text("".join(f"{name}={value}\n" for name, value in self.variables.items()))
            if self.certificates:
                ca.write_bytes(Path(self.certificates).read_bytes())
            yield [f"--secret=id={path.name},src={path}" for path in (network, ca) if path.exists()]


def site_secrets(indexes: Mapping[str, str], settings: Settings) -> Secrets:
    """Return the secrets of a build that installs from `indexes`, each a URL by its name."""
    if not indexes:
        return Secrets({}, None)
    found = {name: os.environ.get(name.lower()) or os.environ.get(name) for name in _PASSED_ON}
    variables = {
        **{name: value for name, value in found.items() if value},
        **{"INDEX_" + re.sub(r"\W", "_", name).upper(): _signed_in(url) for name, url in indexes.items()},
        "HTTP_TIMEOUT": str(max(1, round(settings.timeout))),
        "HTTP_RETRIES": str(settings.retries),
    }
    for name, value in variables.items():
        if not value.isprintable():
            raise InputError("the value holds a line break or a control character", key=name)
    return Secrets(variables, settings.certificates)


def _signed_in(url: str) -> str:
    """Return the URL with its host's entry in .netrc, which the build cannot see."""
    parts = urlsplit(url)
    if parts.password or not (login := get_netrc_auth(url)):
        return url
    user, password = (quote(word, safe="") for word in login)
    return parts._replace(netloc=f"{user}:{password}@{parts.netloc.rpartition('@')[2]}").geturl()
