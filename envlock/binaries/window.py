"""A stretch of an open file. Every read is checked against it, so no size in a file is trusted."""

import os
from collections.abc import Callable, Iterator

_CHUNK = 2**22


class Corrupt(Exception):
    """The bytes contradict their own headers, or pass a limit far above real use."""


class Window:
    """`fill` is for a file that is still arriving: it is called with the offset up to which bytes are due."""

    __slots__ = ("_descriptor", "_fill", "_start", "size")

    def __init__(
        self, descriptor: int, start: int, size: int, fill: Callable[[int], None] | None = None
    ) -> None:
        self._descriptor = descriptor
        self._start = start
        self.size = size
        self._fill = fill

    def part(self, offset: int, size: int, what: str) -> "Window":
        if offset < 0 or size < 0 or offset + size > self.size:
            raise Corrupt(f"{what} runs past the end")
        return Window(self._descriptor, self._start + offset, size, self._fill)

    def read(self, offset: int, size: int, what: str) -> bytes:
        if offset + size > self.size:
            raise Corrupt(f"{what} runs past the end")
        if self._fill:
            self._fill(self._start + offset + size)

        data = os.pread(self._descriptor, size, self._start + offset)
        if len(data) < size:
            raise Corrupt(f"{what} runs past the end")
        return data

    def head(self, size: int) -> bytes:
        return self.read(0, min(size, self.size), "the file")

    def chunks(self, overlap: int = 0) -> Iterator[tuple[int, bytes]]:
        """Yield each piece with its offset. A piece repeats the first `overlap` bytes of the next."""
        for offset in range(0, self.size, _CHUNK):
            yield offset, self.read(offset, min(_CHUNK + overlap, self.size - offset), "the file")

    def find_all(self, needle: bytes) -> Iterator[int]:
        for offset, chunk in self.chunks(len(needle) - 1):
            at = chunk.find(needle)
            while at >= 0:
                yield offset + at
                at = chunk.find(needle, at + 1)

    def holds(self, needle: bytes) -> bool:
        return next(self.find_all(needle), None) is not None
