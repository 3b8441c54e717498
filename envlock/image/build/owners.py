"""Which project folders on this machine built or pulled which of the engine's images.

An image's labels cannot tell: two folders may have one lock, and an image that is built on top of one of
envlock's inherits its labels.
"""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envlock.system.files import write_atomically
from envlock.system.settings import data_dir


class Claim(NamedTuple):
    """A folder gave an image this tag. `file` is where that is noted."""

    image_id: str
    folder: Path
    tag: str
    file: Path


def claim_image(folder: Path, image_id: str, tag: str) -> None:
    text = json.dumps([image_id, os.fspath(folder.resolve()), tag])
    # Without the note, `clean` merely leaves the image alone.
    with suppress(OSError):
        write_atomically(_folder() / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.json", text)


def all_claims() -> list[Claim]:
    claims = []
    for file in _folder().glob("*.json"):
        with suppress(OSError, ValueError, TypeError):
            image_id, folder, tag = json.loads(file.read_bytes())
            claims.append(Claim(image_id, Path(folder), tag, file))
    return claims


def _folder() -> Path:
    return data_dir() / "images"
