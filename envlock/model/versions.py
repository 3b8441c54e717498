"""Dotted versions (drivers, CUDA, Python, glibc, torch releases) and wheel suffixes."""

import re
from functools import cache, lru_cache

from envlock.model.errors import InputError

_DOTTED = re.compile(r"[0-9]{1,6}(?:\.[0-9]{1,6}){0,4}")


class Dotted(tuple[int, ...]):
    """Integers that order as a tuple and print as they were typed: 535.104.05 keeps its zero."""

    text: str

    def __new__(cls, text: str) -> "Dotted":
        return _dotted(text)

    @classmethod
    def parse(cls, text: str) -> "Dotted":
        return cls(text)

    def __getnewargs__(self) -> tuple[str]:
        return (self.text,)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Dotted({self.text!r})"

    @property
    def major(self) -> int:
        return self[0]

    @property
    def series(self) -> "Dotted":
        """The first two numbers: 12.6 for 12.6.3."""
        if len(self) == 2:
            return self
        return Dotted(f"{self[0]}.{self[1] if len(self) > 1 else 0}")

    def starts_with(self, prefix: "Dotted") -> bool:
        return self[: len(prefix)] == prefix

    def reaches(self, floor: "Dotted") -> bool:
        """Say whether this is at or above `floor`, as far as it is spelt out: the branch 525 reaches
        525.60.13.
        """
        return self >= floor[: len(self)]


@lru_cache(maxsize=4096)
def _dotted(text: str) -> Dotted:
    if not _DOTTED.fullmatch(text):
        raise InputError(f"{text!r} is not a version", 'write numbers and dots, such as "12.6"')
    version = tuple.__new__(Dotted, map(int, text.split(".")))
    version.text = text
    return version


def parse_driver(text: str) -> Dotted:
    """Read a driver version or branch: 535.104.05, 535 or R535."""
    bare = re.sub(r"^(?:>=\s*)?[rv]?|(?:\.[x*]+)+$", "", text.strip().lower())
    if _DOTTED.fullmatch(bare) and 100 <= (driver := Dotted(bare)).major <= 9999:
        return driver
    looks_like_cuda = re.fullmatch(r"[0-9]{1,2}\.[0-9]", bare)
    raise InputError(
        f"{text!r} is not a driver version" + (" (it looks like a CUDA version)" if looks_like_cuda else ""),
        'use "535.104.05" or "535", as `nvidia-smi --query-gpu=driver_version --format=csv` prints it',
    )


def parse_python(text: str) -> Dotted:
    """Read a Python version: 3.12 or 3.12.4."""
    bare = re.sub(r"^(?:c?python)\s*", "", text.strip().lower())
    if not re.fullmatch(r"[23]\.[0-9]{1,2}(?:\.[0-9]{1,3})?", bare):
        raise InputError(f"{text!r} is not a Python version", 'use a version such as "3.12"')
    return Dotted(bare)


def parse_cuda(text: str) -> Dotted:
    """Read a CUDA version: 12, 12.6, 12.6.3 or cu126."""
    bare = re.sub(r"^cuda\s*", "", text.strip().lower())
    if re.fullmatch(r"cu[0-9]{2,3}", bare):
        return Dotted(f"{bare[2:-1]}.{bare[-1]}")
    if not re.fullmatch(r"[0-9]{1,2}(?:\.[0-9]{1,3}){0,2}", bare):
        raise InputError(f"{text!r} is not a CUDA version", 'use a version such as "12.6"')
    return Dotted(bare)


@cache
def parse_suffix(text: str) -> str:
    """Read a wheel suffix in its one spelling: cu126 for +CU126, 12.6 or 126. `cpu` stays."""
    bare = text.strip().lower().removeprefix("+")
    if bare == "cpu":
        return bare
    match = re.fullmatch(r"(?:cu|cuda)?\s*([0-9]{1,2})\.?([0-9])", bare)
    if not match:
        raise InputError(f"{text!r} is not a CUDA wheel suffix", 'use a suffix such as "cu126"')
    return f"cu{match[1]}{match[2]}"


@cache
def cuda_of_suffix(suffix: str) -> Dotted | None:
    """Return 12.6 for cu126; None for a CPU build."""
    return None if suffix == "cpu" else parse_cuda(suffix)


def suffix_of_cuda(cuda: Dotted) -> str:
    return "cu{}{}".format(*cuda.series)
