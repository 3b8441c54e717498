"""What an HTTP request gives. This module loads no HTTP library, so any command can name these types."""

from collections.abc import Mapping
from typing import NamedTuple

from envlock.model.errors import SurroundingsError
from envlock.system.redact import shown


class HttpError(SurroundingsError):
    """A request that got no usable answer. `status` is None if the server never answered."""

    def __init__(self, url: str, cause: str, status: int | None = None) -> None:
        super().__init__(f"{shown(url)}: {cause}")
        self.cause = cause
        self.status = status


class Reply(NamedTuple):
    url: str
    status: int
    headers: Mapping[str, str]
    body: bytes

    def checked(self) -> "Reply":
        if self.status >= 400:
            raise status_error(self.url, self.status)
        return self


def status_error(url: str, status: int) -> HttpError:
    meanings = {
        401: "credentials are needed or wrong",
        403: "access denied",
        404: "not found",
        429: "rate limited",
    }
    other = "the server failed" if status >= 500 else "not the expected answer"
    return HttpError(url, f"HTTP {status}, {meanings.get(status, other)}", status)
