"""What an image's name tells of it."""

import re

from envlock.model.bases import NVIDIA_CUDA, VARIANTS, Base, Reference
from envlock.model.facts import Facts
from envlock.model.hardware import Platform
from envlock.model.tables.stack import ImageListing
from envlock.model.torch_builds import TorchBuild
from envlock.model.versions import Dotted, suffix_of_cuda
from envlock.rules.names.torch import find_build

_VERSION = r"[0-9]{1,4}(?:\.[0-9]{1,4}){0,2}"
_CUDA_TAG = rf"({_VERSION})(?:-(cudnn\d*|tensorrt))?(?:-(base|runtime|devel))?(?:-([a-z]+[0-9.]+))?"
_PYTORCH_TAG = rf"({_VERSION})-cuda({_VERSION})-cudnn[0-9.]+-(runtime|devel)"
_DISTROS = ("ubuntu", "debian", "alpine", "rockylinux", "almalinux", "oraclelinux", "centos", "amazonlinux")


def _repository(reference: Reference) -> str:
    """Return the name without a registry: a mirror serves the same images under the same path."""
    return reference.repository.removeprefix("library/")


def describe_image(name: str, platform: Platform, facts: Facts) -> Base:
    """Describe an nvidia/cuda, pytorch/pytorch, python or distro image.

    Of any other, only the name is known.
    """
    reference = Reference.parse(name)
    repository = _repository(reference)
    tag = reference.tag or ("" if reference.digest else "latest")
    base = Base()
    if repository == NVIDIA_CUDA and tag:
        base = _nvidia_cuda(tag, platform, facts)
    elif repository == "pytorch/pytorch" and (parts := re.fullmatch(_PYTORCH_TAG, tag)):
        # Its runtime images are a plain distro with torch's wheels, so they have no gate or compat driver.
        base = Base(variant="runtime", gates=(), origin="catalog")
        if parts[3] == "devel":
            # Before 2.10 they stood on NVIDIA's devel image (pytorch/pytorch#166897), and kept its gate.
            base = image_of_cuda(Dotted(parts[2]), platform, facts)._replace(variant="devel")
            base = base if Dotted(parts[1]) < (2, 10) else base._replace(gates=None)
    elif repository == "python" or repository in _DISTROS:
        base = _plain(repository, tag, facts)
    return base._replace(image=str(reference._replace(digest=None)), digest=reference.digest)


def torch_of_image(name: str, platform: Platform, facts: Facts) -> TorchBuild | None:
    """Return the torch that a pytorch/pytorch image holds."""
    reference = Reference.parse(name)
    parts = re.fullmatch(_PYTORCH_TAG, reference.tag or "")
    if _repository(reference) != "pytorch/pytorch" or not parts:
        return None
    return find_build(Dotted(parts[1]), suffix_of_cuda(Dotted(parts[2])), platform, facts)


def image_of_cuda(cuda: Dotted, platform: Platform, facts: Facts) -> Base:
    """Return what NVIDIA's images of one CUDA version have in common, taken from the newest Ubuntu one."""
    known = [b for b in facts.bases(platform, cuda) if b.gates and (b.distro or "").startswith("ubuntu")]
    newest = max(known, key=lambda base: (base.cuda or (), base.distro or ""), default=Base(compat=True))
    cuda = newest.cuda.series if newest.cuda and len(cuda) == 1 else cuda
    # The catalog lists no images of the oldest versions, only their gates.
    gates = newest.gates or tuple(facts.gates(platform, cuda)[:1]) or None
    return Base(cuda=cuda, gates=gates, compat=newest.compat, origin="catalog")


def _nvidia_cuda(tag: str, platform: Platform, facts: Facts) -> Base:
    parts = re.fullmatch(_CUDA_TAG, tag)
    if not parts:
        return Base(status="missing", origin="catalog") if tag == "latest" else Base()
    cuda = Dotted(parts[1])
    distro = parts[4]
    for base in facts.bases(platform, cuda):
        if base.image == f"{NVIDIA_CUDA}:{tag}":
            return base

    known = facts.distros.get(distro)
    missing = not (parts[3] and distro) or _absent(cuda, distro, facts)
    variant = next((variant for variant in VARIANTS if variant == parts[3]), None)
    # Each of NVIDIA's variants is built on the one before it, so a fuller one shows that it exists.
    implied = (
        variant
        and not parts[2]
        and any(
            (base.cuda, base.distro) == (cuda, distro)
            and base.status != "missing"
            and base.variant in VARIANTS[VARIANTS.index(variant) :]
            for base in facts.bases(platform, cuda)
        )
    )
    return Base(
        cuda=cuda,
        variant=variant,
        cudnn=bool(parts[2]),
        distro=distro,
        glibc=known.glibc if known else None,
        compat=True,
        status="missing" if missing else "unknown",
        origin="catalog" if missing or implied else "declared",
    )


def _absent(cuda: Dotted, distro: str, facts: Facts) -> bool:
    """Say whether a tag that the catalog lacks is known not to exist, and not merely unseen."""
    if len(cuda) < 3 or (cuda.series not in facts.toolkits and cuda < max(facts.toolkits)):
        return True
    rows = [row for row in facts.table(ImageListing) if row.cuda == cuda and row.variants_complete]
    every_distro = any(not row.distro.startswith("ubuntu") for row in rows)
    return every_distro or any(row.distro == distro for row in rows)


def _plain(repository: str, tag: str, facts: Facts) -> Base:
    words = tag.split("-")
    version = Dotted(words[0]) if re.fullmatch(_VERSION, words[0]) else None
    distro = next((name for name, known in facts.distros.items() if known.codename in words), None)
    if "alpine" in f"{repository}:{tag}":
        distro = "alpine"
    elif repository != "python" and version:
        name = "amzn" if repository == "amazonlinux" else repository
        distro = f"{name}{version if repository == 'ubuntu' else version.major}"

    known = facts.distros.get(distro or "")
    python = version if repository == "python" and version and len(version) > 1 else None
    return Base(
        distro=distro, glibc=known.glibc if known else None, python=python, gates=(), origin="catalog"
    )
