"""What a host that has the old image must fetch to get the new one.

Docker's classic store fetches every layer above the first that changed. A layer is compressed as a wheel
is, but also holds bytecode. benchmarks/layers.py holds the factors below against a registry.
"""

from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from envlock.model.lock import Lock
from envlock.rules.layers import WheelLayer, layers_of

_GROWTH_OF_PURE = 2.2
_GROWTH_OF_COMPILED = 1.15
_GROWTH_OF_LARGE = 1.03
_GROWTH_OF_DEBS = 1.45  # They are packed with xz or zstd.
_STANDALONE_PYTHON = 40 * 10**6


class _Layer(NamedTuple):
    """`size` is None where an index did not give one."""

    contents: object
    size: float | None


def bytes_to_fetch(old: Lock | None, new: Lock) -> int | None:
    """Return None if that is not known. The base counts where it differs and its size is known."""
    if new.stack_only or (old and old.stack_only):
        return None
    before = list(_layers(old)) if old else []
    after = list(_layers(new))
    pairs = list(zip_longest(before, after))
    first = next(
        (n for n, (one, other) in enumerate(pairs) if not (one and other) or one.contents != other.contents),
        len(after),
    )
    sizes = [layer.size for layer in after[first:]]
    return None if None in sizes else round(sum(filter(None, sizes)))


def _layers(lock: Lock) -> Iterator[_Layer]:
    wheels = layers_of(lock)
    yield _Layer((lock.base_image, lock.base_digest, lock.base.local_id), lock.base.size or 0)
    yield from (_of_wheels(layer, lock) for layer in wheels if layer.is_large)
    yield _Layer(
        (lock.python, lock.build.python, lock.build.uv), _STANDALONE_PYTHON if lock.build.python else 0
    )
    yield from (_of_wheels(layer, lock) for layer in wheels if layer.name == "compiled")
    yield _Layer(
        (lock.build.apt_wanted, lock.build.apt), sum(deb.size for deb in lock.build.apt) * _GROWTH_OF_DEBS
    )
    yield from (_of_wheels(layer, lock) for layer in wheels if layer.name == "pure")
    for source in lock.extensions.sources:
        package = lock.packages.get(source.name)
        yield _Layer(source, (package.size or 0) if package else 0)


def _of_wheels(layer: WheelLayer, lock: Lock) -> _Layer:
    sizes = [wheel.size for wheel in layer.packages.values()]
    if layer.is_large:
        growth = _GROWTH_OF_LARGE
    else:
        growth = _GROWTH_OF_PURE if layer.name == "pure" else _GROWTH_OF_COMPILED
    contents = lock.python, [wheel.sha256 for wheel in layer.packages.values()]
    return _Layer(contents, None if None in sizes else sum(filter(None, sizes)) * growth)
