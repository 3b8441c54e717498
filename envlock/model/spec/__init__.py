"""The part of `env.lock.toml` that people write."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

from envlock.model.codec import EMPTY, Key
from envlock.model.errors import InputError
from envlock.model.paths import parse_relative_path
from envlock.model.spec.audit import AuditSpec
from envlock.model.spec.build import BuildSpec
from envlock.model.spec.capabilities import CapabilitySpec
from envlock.model.spec.image import ImageSpec
from envlock.model.spec.pools import Pool
from envlock.model.spec.promote import PromoteSpec
from envlock.model.spec.python import PythonSpec, TorchSpec
from envlock.model.spec.run import RunSpec
from envlock.model.spec.validate import ValidateSpec
from envlock.model.stack import Compat

FORMAT = 1


def parse_name(text: str) -> str:
    if len(text) > 100 or not re.fullmatch(r"[a-z0-9]+(?:[._-][a-z0-9]+)*", text.lower()):
        raise InputError(f"{text!r} cannot name an image", "use letters and digits, joined by - _ or .")
    return text.lower()


class Policy(NamedTuple):
    compat: Annotated[
        Compat,
        Key("minor: any driver of the CUDA major. strict: driver >= runtime. forward: also cuda-compat."),
    ] = "minor"
    capabilities: Annotated[tuple[str, ...], Key("Every pool must be able to use these.", str.lower)] = ()


class Spec(NamedTuple):
    """An envlock environment. Only `pools` is required; the solver chooses what is left out."""

    pools: Annotated[tuple[Pool, ...], Key("Groups of like hosts. One image must run on all of them.")]
    format: Annotated[int, Key("The version of this file format.")] = FORMAT
    name: Annotated[str, Key("The image's name.", parse_name)] = "env"
    image: ImageSpec = ImageSpec()
    python: PythonSpec = PythonSpec()
    torch: Annotated[TorchSpec | Literal[False], Key("false for an environment with no torch.")] = TorchSpec()
    build: BuildSpec = BuildSpec()
    policy: Policy = Policy()
    capabilities: Annotated[Mapping[str, CapabilitySpec], Key("The team's own capabilities, by name.")] = (
        EMPTY
    )
    validate: ValidateSpec = ValidateSpec()
    promote: PromoteSpec = PromoteSpec()
    run: RunSpec = RunSpec()
    audit: AuditSpec = AuditSpec()
    extends: Annotated[
        str | None, Key("Another file of the same team, which this one starts from.", parse_relative_path)
    ] = None
