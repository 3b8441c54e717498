"""Find the secrets in a file that would reach its image, where all who pull it can read them."""

import shlex
from collections.abc import Iterator

from envlock.model.findings import Finding, error
from envlock.model.lock import Lock
from envlock.model.secrets import is_named_secret, shows_secret, without_credentials
from envlock.model.spec.image import ImageSpec

_AT_RUN_TIME = "remove it, and pass the variable when the container starts, as with `docker run -e NAME`"
_IN_A_STEP = (
    "fetch what needs it beforehand and add that with image.copy; "
    "if it is no secret, move the command to a script that you copy"
)


def secrets_in_image(image: ImageSpec, template: str = "") -> Iterator[Finding]:
    """Yield an error for each key that holds a secret. `template` is the text of build.template."""
    for name, value in image.env.items():
        if is_named_secret(name, value) or shows_secret(value):
            yield _exposed(f"image.env.{name}", _AT_RUN_TIME)
    for name, value in image.labels.items():
        if is_named_secret(name, value) or shows_secret(value):
            yield _exposed(f"the label {name}", "remove it from image.labels")

    for key, words in (("entrypoint", image.entrypoint), ("cmd", image.cmd)):
        if shows_secret(shlex.join(words)):
            yield _exposed(f"image.{key}", _AT_RUN_TIME)
    for number, script in enumerate(image.steps, 1):
        if shows_secret(script):
            yield _exposed(f"step {number} of image.steps", _IN_A_STEP)
    if shows_secret(template):
        yield _exposed("build.template", _IN_A_STEP)


def credential_in(lock: Lock) -> str | None:
    """Return what is locked with a secret in its URL, if anything is. Older locks kept a URL's query."""
    urls = [(name, package.url) for name, package in lock.packages.items() if package.url]
    urls += [(source.name, source.source) for source in lock.extensions.sources]
    urls += [("a find_links page", page) for page in lock.find_links]
    return next((name for name, url in urls if url != without_credentials(url)), None)


def _exposed(place: str, fix: str) -> Finding:
    message = f"{place} seems to hold a secret, which anyone with the image could read"
    return error("secret-in-image", "image", message, fix)
