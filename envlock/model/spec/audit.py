"""`[audit]`."""

from collections.abc import Mapping
from typing import Annotated, NamedTuple

from envlock.model.codec import EMPTY, Key
from envlock.model.errors import InputError
from envlock.model.spec.layers import parse_line


def parse_reason(text: str) -> str:
    if not text.strip():
        raise InputError("the reason is empty", 'say why it does not apply, as in "we load no pickles"')
    return parse_line(text)


class AuditSpec(NamedTuple):
    ignore: Annotated[
        Mapping[str, str], Key("Vulnerabilities that `audit` accepts, by any id, with why.", parse_reason)
    ] = EMPTY
