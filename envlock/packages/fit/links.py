"""What one binary of a wheel links."""

import re
from typing import NamedTuple

from envlock.binaries.archives import Wheel
from envlock.binaries.linking import open_member, read_linking
from envlock.binaries.window import Corrupt, Window
from envlock.packages.cache import recall_or_learn

# Functions that nearly every torch extension calls, and that take a std::string.
_TORCH_SYMBOL = re.compile(rb"\0_ZNK?(?:3c106detail[0-9]+torch|5torch7Library|3c105ErrorC)\w{1,400}")
_LONGEST_SYMBOL = 512
_NEW_STRING = re.compile(rb"__cxx11")
_OLD_STRING = re.compile(rb"RKSs|ESs")
_WORTH_KEEPING = 2**18


class Links(NamedTuple):
    """`new_abi` and `old_abi` say which kinds of std::string it passes to torch."""

    needed: tuple[str, ...] = ()
    new_abi: bool = False
    old_abi: bool = False


def links_of(wheel: Wheel, sha256: str | None, path: str) -> Links:
    """Return what a binary links.

    The dynamic section lies behind the code, so most of the binary is fetched. A large binary's answer is
    therefore kept by the wheel's hash, and serves every later question about that wheel.
    """
    if sha256 and wheel.getinfo(path).compress_size > _WORTH_KEEPING:
        return recall_or_learn(Links, f"{sha256} {path}", lambda: _read_links(wheel, path))
    return _read_links(wheel, path)


def _read_links(wheel: Wheel, path: str) -> Links:
    with open_member(wheel, path) as file:
        try:
            linking = read_linking(file)
            symbols = _torch_symbols(linking.strings)
        except Corrupt:
            # The loader cannot load it either, so it needs nothing.
            return Links()

    return Links(
        needed=linking.needed,
        new_abi=any(map(_NEW_STRING.search, symbols)),
        old_abi=any(map(_OLD_STRING.search, symbols)),
    )


def _torch_symbols(strings: Window | None) -> list[bytes]:
    if strings is None:
        return []
    return [symbol for _, chunk in strings.chunks(_LONGEST_SYMBOL) for symbol in _TORCH_SYMBOL.findall(chunk)]
