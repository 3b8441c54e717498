"""`[promote]`."""

import re
from collections.abc import Mapping
from typing import Annotated, NamedTuple

from envlock.model.codec import EMPTY, Key
from envlock.model.errors import InputError


class Share(float):
    """A relative amount, written as "10%" or 0.1."""

    @classmethod
    def parse(cls, text: str) -> "Share":
        found = re.fullmatch(r"\+?([0-9]*\.?[0-9]+(?:[eE]-?[0-9]{1,2})?)\s*(%?)", text[:40])
        if not found:
            raise InputError(f"{text!r} is not a share", 'write a percentage such as "10%", or 0.1')
        if not found[2] and float(found[1]) >= 1:
            meant = f"{float(found[1]):g}"
            raise InputError(f"{text} could mean {meant}% or {meant} times", f'add the sign: "{meant}%"')
        return cls(float(found[1]) / (100 if found[2] else 1))

    def __str__(self) -> str:
        return f"{self * 100:g}%"


MOST_REPEATS = 1000


class PromoteSpec(NamedTuple):
    workload: Annotated[
        str | None, Key("A command that prints metrics; a built-in training step if unset.")
    ] = None
    repeats: Annotated[int, Key("How often the workload runs, each time in a new process.")] = 5
    max_slowdown: Annotated[Share, Key("How much longer than the baseline's a step may take.")] = Share(0.1)
    tolerance: Annotated[Share, Key("How far a metric may be from the baseline's.")] = Share(0.01)
    tolerances: Annotated[Mapping[str, Share], Key("The same, for single metrics.")] = EMPTY
    absolute_tolerance: Annotated[float, Key("Added to the tolerance, for metrics near zero.")] = 1e-8
    ignore: Annotated[tuple[str, ...], Key("Metrics that are not compared, such as a throughput.")] = ()
    timeout: Annotated[float, Key("Seconds that one run of the workload may take.")] = 600.0
