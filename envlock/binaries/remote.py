"""A file on a server, read in pieces by HTTP range requests."""

import io
import re
from typing import TYPE_CHECKING

from envlock.model.errors import SurroundingsError
from envlock.model.secrets import redact
from envlock.system.replies import HttpError, Reply

if TYPE_CHECKING:
    from envlock.system.http import Http

WHOLE_LIMIT = 64 * 2**20
_FIRST_PIECE = 2**17
_LARGEST_PIECE = 2**23
_PLAIN = {"Accept-Encoding": "identity"}


class NoRangeSupport(SurroundingsError):
    """The server sends only whole files, and this one is too large to take whole."""


class RemoteFile(io.RawIOBase):
    """Seekable, with `fetched` counting the bytes transferred. Pieces grow while reading is sequential.

    From a server without ranges the file is taken whole, if it has at most `whole_limit` bytes.
    """

    def __init__(self, url: str, http: "Http", whole_limit: int = WHOLE_LIMIT) -> None:
        self._url = url
        self._http = http
        self._position = self.fetched = 0
        self._start = 0
        self._piece = b""
        self._horizon: int | None = None
        self._member_start = 0
        # Some CDNs refuse a suffix range, so the size comes from a one-byte request.
        reply = self._ask(0, 1)
        if reply.status == 206:
            self.size = self._range_of(reply)[2]
        else:
            self._piece = self._whole(reply, whole_limit)
            self.size = self.fetched = len(self._piece)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            raise OSError("seek before the start of the file")
        self._position = position
        return position

    def expect(self, start: int, end: int) -> None:
        """Say which bytes are wanted next, so that reading ahead stops where they do."""
        self._position = start
        self._member_start = start
        self._horizon = end

    def read(self, size: int = -1, /) -> bytes:
        end = self.size if size < 0 else min(self.size, self._position + size)
        parts = []
        while self._position < end:
            if not self._start <= self._position < self._start + len(self._piece):
                self._load(end - self._position)
            parts.append(self._piece[self._position - self._start : end - self._start])
            self._position += len(parts[-1])
        return b"".join(parts)

    def _load(self, wanted: int) -> None:
        sequential = self._position == self._start + len(self._piece)
        ahead = max(_FIRST_PIECE, 2 * len(self._piece) if sequential else 0)
        start = self._position
        if self._horizon is None:
            # A zip is opened from its end: the first piece takes in the directory of a small one.
            start = min(start, max(0, self.size - _FIRST_PIECE))
        elif start < self._horizon and not self._is_in_a_run(start):
            ahead = min(ahead, self._horizon - start)

        end = min(self.size, start + min(max(wanted, ahead), _LARGEST_PIECE))
        reply = self._ask(start, end)
        is_short = len(reply.body) < min(end - start, _FIRST_PIECE)
        if is_short or self._range_of(reply) != (start, start + len(reply.body), self.size):
            raise self._unusable()

        self._start = start
        self._piece = reply.body
        self.fetched += len(reply.body)

    def _is_in_a_run(self, start: int) -> bool:
        """Say whether reading goes straight on from one small member into the next.

        More are then likely to follow, and a request for each would be slow in a wheel of thousands.
        """
        goes_on = start == self._start + len(self._piece)
        is_small = self._horizon is not None and self._horizon - self._member_start < _FIRST_PIECE
        return goes_on and is_small

    def _ask(self, start: int, end: int) -> Reply:
        headers = {"Range": f"bytes={start}-{end - 1}", **_PLAIN}
        reply = self._http.request(self._url, headers, limit=max(end - start, _FIRST_PIECE))
        return reply if reply.status == 416 else reply.checked()

    def _range_of(self, reply: Reply) -> tuple[int, int, int]:
        header = reply.headers.get("Content-Range", "").strip()
        found = re.fullmatch(r"bytes ([0-9]{1,15})-([0-9]{1,15})/([0-9]{1,15})", header)
        if not found:
            raise self._unusable()
        return int(found[1]), int(found[2]) + 1, int(found[3])

    def _unusable(self) -> SurroundingsError:
        return SurroundingsError(
            f"{redact(self._url)}: the server answered a range request with other bytes than were asked for",
            "try again; if it persists, check the mirror or proxy that serves the file",
        )

    def _whole(self, probe: Reply, limit: int) -> bytes:
        refusal = NoRangeSupport(
            f"{redact(self._url)}: the server does not support range requests, "
            f"and the file is over the {limit // 2**20} MiB that envlock would take whole",
            "use an index that serves ranges, or download the wheel into a wheelhouse",
        )
        length = probe.headers.get("Content-Length", "")
        if length.isdecimal() and int(length) > limit:
            raise refusal

        try:
            return self._http.request(self._url, _PLAIN, limit=limit).checked().body
        except HttpError as problem:
            raise (refusal if problem.status == 200 else problem) from None
