"""Validation records in `.envlock/validations/`: a file each, named by content, so branches merge cleanly."""

import hashlib
import json
from pathlib import Path

from envlock.model.codec import Invalid, decode, encode
from envlock.model.errors import InputError
from envlock.model.identity import canonical_json
from envlock.model.validation import FORMAT, ValidationRecord
from envlock.system.files import read_bytes, write_atomically

FOLDER = "validations"
_MAX_BYTES = 16 * 2**20
_MEND = "restore the file from git, or delete it and validate again"


def save_record(state_dir: Path, record: ValidationRecord) -> Path:
    text = canonical_json(encode(record, defaults=False))
    path = state_dir / FOLDER / f"{_short(record.lock_id)}-{_hash(text.encode())}.json"
    write_atomically(path, text)
    return path


def load_records(state_dir: Path, lock_id: str | None = None) -> tuple[ValidationRecord, ...]:
    """Load all validation records, or those of one lock, oldest first.

    An edited or broken one is an `InputError`.
    """
    paths = sorted((state_dir / FOLDER).glob(f"{_short(lock_id) if lock_id else '[0-9a-f]*'}-*.json"))
    records = (record for record in map(_read, paths) if lock_id in (None, record.lock_id))
    return tuple(sorted(records, key=lambda record: record.when))


def _short(lock_id: str) -> str:
    return lock_id.removeprefix("sha256:")[:12]


def _hash(content: bytes) -> str:
    """Hash a record, whatever line endings a git checkout gave it."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


def _read(path: Path) -> ValidationRecord:
    content = read_bytes(path, _MAX_BYTES)
    try:
        data = json.loads(content)
    except (ValueError, RecursionError):
        raise InputError("this validation record is not valid JSON", _MEND, file=str(path)) from None

    version = data.get("format") if isinstance(data, dict) else None
    if isinstance(version, int) and version > FORMAT:
        message = f"format {version} is newer than this envlock, which reads format {FORMAT}"
        raise InputError(message, "upgrade envlock", file=str(path))
    if not path.stem.endswith(_hash(content)):
        raise InputError("this validation record was changed after it was written", _MEND, file=str(path))

    try:
        return decode(ValidationRecord, data)
    except Invalid as problem:
        raise InputError(problem.message, _MEND, file=str(path), key=problem.key) from None
