"""Give a build what no layer may keep: index URLs, credentials, proxies and certificates."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from requests.utils import get_netrc_auth

from envlock.lockfile.masking import PLACEHOLDER
from envlock.model.codec import EMPTY
from envlock.model.errors import InputError
from envlock.model.secrets import HIDDEN, is_withheld, redact, secrets_in
from envlock.system.settings import Settings

_PASSED_ON = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "UV_INSECURE_HOST")
_CARRIER = "ENVLOCK_BUILD_SECRET"
# Hiding a shorter secret would blot out ordinary words.
_SHORTEST_HIDDEN = 6


class Secrets(NamedTuple):
    """`variables` and `build_env` become the secret `network`, which the scripts in templates/tools read."""

    variables: Mapping[str, str]
    certificates: str | None
    build_env: Mapping[str, str] = EMPTY

    @property
    def on_loopback(self) -> bool:
        """Whether an index or a proxy is one that only the host's network reaches."""
        hosts = (urlsplit(value).hostname or "" for value in self.variables.values())
        return any(re.fullmatch(r"localhost|127\.[0-9.]+|::1", host) for host in hosts)

    def hide(self, text: str) -> str:
        """Return a line of the build's output without any of these secrets."""
        hidden = list(self.build_env.values())
        for value in (*self.variables.values(), *self.build_env.values()):
            # Of a login, it is the password that a program may print alone.
            hidden += [secret.rpartition(":")[2] for secret in secrets_in(value)]

        for secret in hidden:
            if len(secret) >= _SHORTEST_HIDDEN:
                text = text.replace(secret, HIDDEN).replace(unquote(secret), HIDDEN)
        return redact(text)

    @property
    def environment(self) -> dict[str, str]:
        """What the engine's client needs in its environment. In a file, a password would outlast a kill."""
        lines = [f"{name}={value}\n" for name, value in self.variables.items()]
        lines += [f"BUILD_ENV_{name}={value}\n" for name, value in self.build_env.items()]
        # Podman takes an empty variable for a missing one.
        return {_CARRIER: "".join(lines) or "\n"}

    def as_options(self, scratch: Path) -> list[str]:
        """Return the client's options. The certificates are copied to `scratch`, which it can read."""
        options = [f"--secret=id=network,env={_CARRIER}"]
        if self.certificates:
            (scratch / "ca").write_bytes(Path(self.certificates).read_bytes())
            options.append(f"--secret=id=ca,src={scratch / 'ca'}")
        return options


def site_secrets(
    indexes: Mapping[str, str], settings: Settings, build_env: Mapping[str, str] = EMPTY
) -> Secrets:
    """Return the secrets of a build that installs from `indexes`, each a URL by its name."""
    withheld = {name: _value_of(name, text) for name, text in build_env.items() if is_withheld(name, text)}
    if not indexes:
        return Secrets({}, None, withheld)

    found = {name: os.environ.get(name.lower()) or os.environ.get(name) for name in _PASSED_ON}
    variables = {
        **{name: value for name, value in found.items() if value},
        **{"INDEX_" + re.sub(r"\W", "_", name).upper(): _signed_in(url) for name, url in indexes.items()},
        "HTTP_TIMEOUT": str(max(1, round(settings.timeout))),
        "HTTP_RETRIES": str(settings.retries),
    }
    for name, value in variables.items():
        _check_one_line(name, value)
    return Secrets(variables, settings.certificates, withheld)


def _value_of(name: str, text: str) -> str:
    """Return a secret of build.env, where ${NAME} stands for a variable of this machine."""
    key = f"build.env.{name}"
    if PLACEHOLDER in text:
        fix = f'write the value again, or "${{{name}}}" to take it from the environment'
        raise InputError("the secret was left out of this copy of the file", fix, key=key)

    def look_up(reference: re.Match[str]) -> str:
        if reference[1] not in os.environ:
            raise InputError(f"the variable {reference[1]} is not set", "set it, and build again", key=key)
        return os.environ[reference[1]]

    value = re.sub(r"\$\{(\w+)\}", look_up, text)
    _check_one_line(key, value)
    return value


def _check_one_line(key: str, value: str) -> None:
    if not value.isprintable():
        raise InputError("the value holds a line break or a control character", key=key)


def _signed_in(url: str) -> str:
    """Return the URL with its host's entry in .netrc, which the build cannot see."""
    parts = urlsplit(url)
    if parts.password or not (login := get_netrc_auth(url)):
        return url
    user, password = (quote(word, safe="") for word in login)
    return parts._replace(netloc=f"{user}:{password}@{parts.netloc.rpartition('@')[2]}").geturl()
