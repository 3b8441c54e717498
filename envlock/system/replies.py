"""What an HTTP request takes and gives. This module loads no HTTP library, so any command can use it."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from envlock.model.errors import SurroundingsError
from envlock.system.redact import shown


class HttpError(SurroundingsError):
    """A request that got no usable answer. `status` is None if the server never answered."""

    def __init__(self, url: str, cause: str, status: int | None = None) -> None:
        super().__init__(f"{shown(url)}: {cause}")
        self.cause = cause
        self.status = status


class FileBody:
    """A file to send, a piece at a time. `on_sent` is told the size of each piece."""

    def __init__(self, file: Path, on_sent: Callable[[int], None]) -> None:
        self._file = file
        self._on_sent = on_sent

    def __len__(self) -> int:
        return self._file.stat().st_size

    def __iter__(self) -> Iterator[bytes]:
        with self._file.open("rb") as stream:
            while piece := stream.read(2**18):
                yield piece
                self._on_sent(len(piece))


# A mapping is sent as a form.
Body = Mapping[str, str] | bytes | FileBody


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
