"""Estimate what a host that has the old image must fetch to get the new one."""

from envlock.image.recipe import locked_layers
from envlock.model.lock import Lock


def bytes_to_fetch(old: Lock | None, new: Lock) -> int | None:
    """Return the estimate, or None if a size is not known. The base counts where its size is known."""
    if new.stack_only or (old and old.stack_only):
        return None
    before = locked_layers(old) if old else []
    after = locked_layers(new)

    # Docker's classic store fetches every layer above the first that changed.
    shared = 0
    for had, wanted in zip(before, after, strict=False):
        if (had.kind, had.contents) != (wanted.kind, wanted.contents):
            break
        shared += 1

    sizes = [layer.size for layer in after[shared:]]
    if None in sizes:
        return None
    return round(sum(size or 0 for size in sizes))
