"""Write a layer's gzip stream, into which deflate streams from wheels are copied as they are.

A gzip file may have many members. Each copied stream is one, and so is whatever lies between two of them.
"""

import hashlib
import struct
from collections.abc import Iterable, Iterator
from typing import IO, Any

from zlib_ng import zlib_ng

from envlock.image.assemble.tar import CHUNK

# Compressors differ in their bytes, and so do their releases. pyproject.toml pins this one.
COMPRESSOR = f"zlib-ng-{zlib_ng.ZLIBNG_VERSION}"
_LEVEL = 2
_RAW_DEFLATE = -15
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"


class BadStream(Exception):
    """A deflate stream is not what was declared of it. The message completes "the file ..."."""


class BlobWriter:
    """Takes a tar's bytes, and hashes them before and after compression."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._of_blob = hashlib.sha256()
        self._of_tar = hashlib.sha256()
        self._pending = bytearray()
        self._compressor: Any = None
        self._crc = 0
        self._length = 0
        self.tar_size = 0

    def write(self, data: bytes) -> None:
        self._pending += data
        # The compressor's bytes depend on how its input is cut, so it is always cut alike.
        while len(self._pending) >= CHUNK:
            self._compress(self._pending[:CHUNK])
            del self._pending[:CHUNK]

    def splice(self, deflated: Iterable[bytes], size: int, crc: int) -> Iterator[bytes]:
        """Copy a deflate stream, and yield its contents. Raise `BadStream` unless it is as declared."""
        self._end_member()
        self._put(_GZIP_HEADER)

        found_size = 0
        found_crc = 0
        for chunk in self._copy_and_inflate(deflated):
            found_size += len(chunk)
            if found_size > size:
                raise BadStream(f"unpacks to more than the {size} bytes that it declares")
            found_crc = zlib_ng.crc32(chunk, found_crc)
            self._of_tar.update(chunk)
            yield chunk

        if (found_size, found_crc) != (size, crc):
            raise BadStream("does not have the size and checksum that it declares")
        self._put_trailer(crc, size)

    def close(self) -> tuple[str, str]:
        """Return the blob's digest and the tar's."""
        self._end_member()
        return f"sha256:{self._of_blob.hexdigest()}", f"sha256:{self._of_tar.hexdigest()}"

    def _copy_and_inflate(self, deflated: Iterable[bytes]) -> Iterator[bytes]:
        inflater = zlib_ng.decompressobj(_RAW_DEFLATE)
        for piece in deflated:
            self._put(piece)
            try:
                chunk = inflater.decompress(piece, CHUNK)
                while chunk:
                    yield chunk
                    if inflater.eof:
                        break
                    chunk = inflater.decompress(inflater.unconsumed_tail, CHUNK)
            except zlib_ng.error:  # type: ignore[misc]
                raise BadStream("is damaged") from None

            # Whatever followed the stream would be read as more of the layer.
            if inflater.unused_data:
                raise BadStream("has bytes after its end")
        if not inflater.eof:
            raise BadStream("is cut short")

    def _compress(self, data: bytearray) -> None:
        if self._compressor is None:
            self._put(_GZIP_HEADER)
            self._compressor = zlib_ng.compressobj(_LEVEL, zlib_ng.DEFLATED, _RAW_DEFLATE)
            self._crc = 0
            self._length = 0

        self._of_tar.update(data)
        self._crc = zlib_ng.crc32(data, self._crc)
        self._length += len(data)
        self._put(self._compressor.compress(data))

    def _end_member(self) -> None:
        self._compress(self._pending)
        self._pending = bytearray()
        self._put(self._compressor.flush())
        self._put_trailer(self._crc, self._length)
        self._compressor = None

    def _put_trailer(self, crc: int, size: int) -> None:
        self.tar_size += size
        self._put(struct.pack("<II", crc, size % 2**32))

    def _put(self, data: bytes) -> None:
        self._of_blob.update(data)
        self._stream.write(data)
