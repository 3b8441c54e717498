"""Read a base's facts from its config and its files. A fact that neither gives is left as it was."""

import re
from collections.abc import Mapping
from typing import Any

from envlock.image.base.contents import BaseContents, environment
from envlock.model.bases import NVIDIA_CUDA, VARIANTS, Base, Reference, Variant
from envlock.model.facts import Facts
from envlock.model.versions import Dotted

# What Go's strconv.ParseBool, and so the container toolkit, takes for true.
_TRUE = {"1", "t", "T", "true", "TRUE", "True"}
_VARIANT_VARIABLES: dict[Variant, str] = {
    "devel": "NV_LIBCUBLAS_DEV_PACKAGE",
    "runtime": "NV_LIBCUBLAS_VERSION",
    "base": "NV_CUDA_CUDART_VERSION",
}


def is_stock(base: Base) -> bool:
    """Say whether, for all that is known, this is nvidia/cuda as NVIDIA builds it: with no Python."""
    reference = Reference.parse(base.image)
    named_so = f"/{reference.repository}".endswith(f"/{NVIDIA_CUDA}")
    return named_so and f"{reference.tag}".endswith(f"-{base.distro}") and not (base.python or base.local_id)


def made_by_nvidia(config: Mapping[str, Any]) -> bool:
    return labels_of(config).get("maintainer", "").startswith("NVIDIA CORPORATION")


def base_from_config(base: Base, config: Mapping[str, Any], facts: Facts) -> Base:
    """Return the base with the facts in its config.

    `config` is an image's whole config document, or the `config` object in it.
    """
    env = environment(_inner(config))
    labels = labels_of(config)
    stated = re.match(r"[0-9]{1,2}(?:\.[0-9]{1,3}){0,2}", env.get("CUDA_VERSION", ""))
    cuda = Dotted(stated[0]) if stated else None
    variant = next((variant for variant, name in _VARIANT_VARIABLES.items() if name in env), None)
    cudnn = "com.nvidia.cudnn.version" in labels or "NV_CUDNN_VERSION" in env or "CUDNN_VERSION" in env
    history = str(config.get("history") or "")
    compat = "NV_CUDA_COMPAT_PACKAGE" in env or "cuda-compat-" in history
    if labels.get("org.opencontainers.image.ref.name") == "ubuntu":
        distro = "ubuntu" + labels.get("org.opencontainers.image.version", "")
        base = _on_distro(base, distro, facts) if distro in facts.distros else base

    # NVIDIA's own variables and history are complete, so there the lack of a mark is a fact too.
    return base._replace(
        cuda=cuda or base.cuda,
        variant=variant or base.variant or ("base" if cuda else None),
        cudnn=cudnn or (base.cudnn and not variant),
        compat=compat or (base.compat and not (variant and history)),
        gates=_gates(env, cuda),
        status="unknown" if base.status == "missing" else base.status,
        origin="config",
    )


def base_from_contents(base: Base, contents: BaseContents, facts: Facts) -> Base:
    """Return the base with the facts in its files.

    Files add to what the config said. A variant that the user declared is never lowered.
    """
    if contents.distro:
        base = _on_distro(base, contents.distro, facts)
    found: Variant | None = "devel" if "nvcc" in contents.marks else None
    found = found or ("runtime" if "cublas" in contents.marks else None)
    return base._replace(
        glibc=contents.glibc or base.glibc,
        python=contents.pythons[0].series if contents.pythons else None,
        variant=max(filter(None, (found, base.variant)), key=VARIANTS.index, default=None),
        cudnn=base.cudnn or "cudnn" in contents.marks,
        compat=base.compat or "compat" in contents.marks,
    )


def _gates(env: Mapping[str, str], cuda: Dotted | None) -> tuple[str, ...]:
    if env.get("NVIDIA_DISABLE_REQUIRE") in _TRUE:
        return ()
    gates = [
        value
        for name, value in sorted(env.items())
        if name.startswith("NVIDIA_REQUIRE_") and not name.startswith("NVIDIA_REQUIRE_JETPACK") and value
    ]
    if cuda and not env.get("NVIDIA_REQUIRE_CUDA"):
        gates.append(f"cuda>={cuda.series}")
    return tuple(gates)


def _on_distro(base: Base, distro: str, facts: Facts) -> Base:
    if distro == base.distro:
        return base
    known = facts.distros.get(distro)
    return base._replace(distro=distro, glibc=known.glibc if known else None)


def _inner(config: Mapping[str, Any]) -> Mapping[str, Any]:
    inner = config.get("config")
    return inner if isinstance(inner, dict) else config


def labels_of(config: Mapping[str, Any]) -> dict[str, str]:
    labels = _inner(config).get("Labels")
    return {name: str(value) for name, value in labels.items()} if isinstance(labels, dict) else {}


def search_path(config: Mapping[str, Any]) -> str:
    return environment(_inner(config)).get("PATH", "/usr/local/bin:/usr/bin:/bin")
