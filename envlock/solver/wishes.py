"""What the top of the file asks of torch, the base and the platform."""

from collections.abc import Sequence

from envlock.model.bases import NVIDIA_CUDA, Base, Reference
from envlock.model.direct import is_direct
from envlock.model.facts import Facts
from envlock.model.hardware import Host, Platform, implied_platform
from envlock.model.packages import admits
from envlock.model.spec import Spec
from envlock.model.spec.image import ImageSpec
from envlock.model.spec.python import TorchSpec
from envlock.model.torch_builds import TorchBuild
from envlock.rules.names.images import describe_image


def platform_of(spec: Spec, hosts: Sequence[Host]) -> Platform:
    return spec.image.platform or implied_platform(hosts)


def compiles_own_code(spec: Spec) -> bool:
    """Say whether `build.extensions` names a path or a repository. Those always get the CUDA builder."""
    return any(map(is_direct, spec.build.extensions))


def is_pinned(wish: TorchSpec) -> bool:
    return wish.version.startswith("==") and "," not in wish.version


def torch_objection(wish: TorchSpec, build: TorchBuild) -> str | None:
    """Return the key of the file that rules this build out, if one does."""
    if not (build.version and admits(wish.version, str(build.version))):
        return "torch.version"
    if wish.suffix not in (None, build.suffix):
        return "torch.suffix"
    return "torch.source" if wish.source == "pypi" and not build.on_pypi else None


def wanted_builds(wish: TorchSpec, platform: Platform, facts: Facts) -> list[TorchBuild]:
    """Return the builds that the file allows. One not known to be published must be pinned, with its suffix.

    One for a CUDA whose images NVIDIA has deleted must be asked for, by its version or its suffix.
    """
    oldest = 0 if is_pinned(wish) or wish.suffix else min(facts.cuda_floors)
    doubtful = ("reported", "unconfirmed") if is_pinned(wish) and wish.suffix else ()
    return [
        build
        for build in facts.torch_builds
        if build.platform == platform
        and build.published in ("yes", "matrix", *doubtful)
        and not (build.cuda and build.cuda.major < oldest)
        and not torch_objection(wish, build)
    ]


def base_fits(wish: ImageSpec, base: Base) -> bool:
    """Say whether the base is one that the file allows."""
    if wish.base:
        return is_name_of(wish.base, base)
    return (
        base.image.startswith(f"{NVIDIA_CUDA}:")
        and (wish.cuda is None or (base.cuda is not None and base.cuda.starts_with(wish.cuda)))
        and wish.variant in (None, base.variant)
        and wish.cudnn in (None, base.cudnn)
        and (wish.distro is None or f"-{wish.distro}" == base.image[base.image.rfind("-") :])
    )


def is_name_of(name: str, base: Base) -> bool:
    reference = Reference.parse(name)
    return base.image == str(reference._replace(digest=None)) and reference.digest in (None, base.digest)


def declared_base(name: str, wish: ImageSpec, platform: Platform, facts: Facts) -> Base:
    """Return a team's own image, as far as its name and the file describe it."""
    base = describe_image(name, platform, facts)
    if base.status == "missing" and Reference.parse(name).registry:
        # The catalog knows NVIDIA's own registry; another may hold tags that it has deleted or never had.
        base = base._replace(status="unknown", origin="declared")

    distro = base.distro or wish.distro
    known = facts.distros.get(distro or "")
    return base._replace(
        cuda=base.cuda or wish.cuda,
        variant=base.variant or wish.variant,
        cudnn=base.cudnn or bool(wish.cudnn),
        distro=distro,
        glibc=base.glibc or (known.glibc if known else None),
    )
