"""The config of an assembled image: what the Dockerfile's ENV, LABEL, USER and their like would give it."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from envlock.containers import labels
from envlock.image.assemble.base import BaseImage
from envlock.image.assemble.store import LAYER_FORMAT
from envlock.image.render.environment import expand, image_variables, user_of, user_variables, workdir_of
from envlock.image.render.files import EPOCH
from envlock.model.assignments import assignments
from envlock.model.lock import Lock
from envlock.model.spec import Spec

_CREATED = f"{datetime.fromtimestamp(EPOCH, UTC):%Y-%m-%dT%H:%M:%SZ}"
# What both engines give an image that sets none.
_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# The rest of a base's config tells of the container that it was committed from, and engines disagree on it.
_INHERITED = ("Entrypoint", "Cmd", "ExposedPorts", "Volumes", "StopSignal", "Healthcheck", "Shell")


def base_variables(base: BaseImage) -> dict[str, str]:
    variables = base.env
    variables.setdefault("PATH", _DEFAULT_PATH)
    return variables


def step_variables(spec: Spec, lock: Lock, base: BaseImage, has_compiler: bool) -> dict[str, str]:
    """Return the environment that the team's steps run in."""
    variables = base_variables(base)
    own = image_variables(lock, has_compiler=has_compiler)
    variables |= {name: expand(word, variables) for name, word in own.items()}
    if spec.image.path:
        variables["PATH"] = ":".join([*spec.image.path, variables["PATH"]])
    return variables | dict(sorted(spec.image.env.items()))


def image_config(
    spec: Spec,
    base: BaseImage,
    variables: Mapping[str, str],
    own_labels: Mapping[str, str],
    names: Sequence[str],
) -> dict[str, Any]:
    """Return the config, less its list of layers. `names` are those of the layers above the base."""
    inherited = base.config.get("config") or {}
    settings = {key: inherited[key] for key in _INHERITED if inherited.get(key)}
    if spec.image.entrypoint:
        # As in a Dockerfile, the base's command was meant for the base's entrypoint.
        settings["Entrypoint"] = spec.image.entrypoint
        settings.pop("Cmd", None)
    if spec.image.cmd:
        settings["Cmd"] = spec.image.cmd

    settings["Env"] = _as_list({**variables, **assignments(user_variables(spec))})
    settings["Labels"] = {**(inherited.get("Labels") or {}), **own_labels, labels.LAYER_FORMAT: LAYER_FORMAT}
    settings["User"] = user_of(spec)
    settings["WorkingDir"] = workdir_of(spec)

    history = base.config.get("history") or [{"created": _CREATED} for _ in base.layers]
    own_history = [{"created": _CREATED, "created_by": f"envlock: {name}"} for name in names]
    return {**_platform_of(base), "config": settings, "history": [*history, *own_history]}


def work_config(base: BaseImage) -> dict[str, Any]:
    """Return the config of an image that only serves a build. It has none of the base's volumes or labels."""
    own_labels = {labels.LAYER_FORMAT: LAYER_FORMAT, labels.WORK: "1"}
    return {**_platform_of(base), "config": {"Env": _as_list(base_variables(base)), "Labels": own_labels}}


def _platform_of(base: BaseImage) -> dict[str, Any]:
    platform = {key: base.config[key] for key in ("architecture", "os", "variant") if base.config.get(key)}
    return {**platform, "created": _CREATED}


def _as_list(variables: Mapping[str, str]) -> list[str]:
    return [f"{name}={value}" for name, value in variables.items()]
