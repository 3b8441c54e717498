"""Secrets to plant, and a search that finds them inside archives and in base64."""

import base64
import gzip
import io
import re
import tarfile
import zipfile

_MARK = b"Zq7canary9X"
# In base64, three bytes make four letters, so the mark has three spellings. Its ends mix with its neighbours.
_ENCODED = [base64.b64encode(b"." * shift + _MARK)[4:-4] for shift in range(3)]


def canary(place):
    """A secret that tells where it was planted, and that no pattern knows as one."""
    return f"{_MARK.decode()}{place}"


def leaks_in(name, data):
    """Yield (where, which) for each canary in the bytes, and in all that is packed in them."""
    for found in re.findall(_MARK + rb"(\w*)", data):
        yield name, found.decode()
    if any(spelling in data for spelling in _ENCODED):
        yield name, "base64"

    if data.startswith(b"\x1f\x8b"):
        yield from leaks_in(name, gzip.decompress(data))
    elif data.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            for member in archive.namelist():
                yield from leaks_in(f"{name}:{member}", archive.read(member))
    elif data[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                yield from leaks_in(f"{name}:{member.name}", archive.extractfile(member).read())


def leaks_below(folder, planted=()):
    """Yield the same for the names and contents of a folder's files, but for those that were `planted`."""
    for path in folder.rglob("*"):
        if path.is_file() and path not in planted:
            yield from leaks_in(str(path), bytes(path))
            yield from leaks_in(str(path), path.read_bytes())
