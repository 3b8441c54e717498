"""The start of a compressed fatbin entry. nvcc 12 uses LZ4 blocks by default, and nvcc 13 Zstandard."""

# Optional modules are imported where they are used.
# ruff: noqa: PLC0415

import sys

from envlock.binaries.window import Corrupt


def unpack_zstd(data: bytes, limit: int) -> bytes:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    try:
        return zstd.ZstdDecompressor().decompress(data, limit)
    except zstd.ZstdError:
        raise Corrupt("a compressed entry of a fatbin does not unpack") from None


def unpack_lz4(data: bytes, limit: int) -> bytes:
    """Unpack up to `limit` bytes of an LZ4 block.

    Runs of literal bytes, each followed by a copy from earlier output. `data` may be cut anywhere.
    """
    out = bytearray()
    at = 0
    while at < len(data) and len(out) < limit:
        token = data[at]
        literals, at = _length(data, at + 1, token >> 4)
        out += data[at : at + literals]
        at += literals
        if at + 2 > len(data) or len(out) >= limit:
            break
        distance = data[at] | data[at + 1] << 8
        if not 0 < distance <= len(out):
            raise Corrupt("a compressed entry of a fatbin does not unpack")
        length, at = _length(data, at + 2, token & 15)
        length = min(length + 4, limit)
        source = out[len(out) - distance : len(out) - distance + length]
        out += (source * (length // distance + 1))[:length]
    return bytes(out[:limit])


def _length(data: bytes, at: int, length: int) -> tuple[int, int]:
    more = length == 15
    while more and at < len(data):
        length += data[at]
        more = data[at] == 255
        at += 1
    return length, at
