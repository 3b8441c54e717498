"""The images that a stack could stand on, best first."""

from collections.abc import Iterable

from envlock.model.bases import VARIANTS, Base, Variant
from envlock.model.facts import Facts
from envlock.model.spec import Spec
from envlock.model.spec.image import ImageSpec
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.rules.driver_reach import max_cuda
from envlock.rules.packages.base_needs import base_needs
from envlock.solver.wishes import base_fits, declared_base


def wanted_cuda(stack: Stack, facts: Facts) -> Dotted:
    """Return the CUDA to be near: the wheel's, else the packages', else what the oldest driver reports."""
    if stack.torch and stack.torch.cuda:
        return stack.torch.cuda
    if built := [package.cuda for package in stack.packages if package.cuda]:
        newest = max(built)
        if len(newest) > 1:
            return newest.series
        return max((cuda for cuda in facts.toolkits if cuda.major == newest.major), default=newest.series)
    reported = [max_cuda(host.driver, facts) for host in stack.hosts if host.driver]
    return min(filter(None, reported), default=max(facts.toolkits))


def bases_for(spec: Spec, stack: Stack, facts: Facts, major: int | None) -> list[Base]:
    """Return NVIDIA's images of one CUDA major, or of any, in the smallest variant that suffices."""
    wish = spec.image
    needs = base_needs(stack.packages)
    cudnn = needs.cudnn if wish.cudnn is None else wish.cudnn
    least: Variant = "runtime" if cudnn else "base"
    wish = wish._replace(cudnn=cudnn, variant=wish.variant or max(least, needs.variant, key=VARIANTS.index))
    return _ranked(wish, stack, facts, major)


def builders_for(spec: Spec, stack: Stack, facts: Facts) -> list[Base]:
    """Return where extensions could be compiled: on the base's distro, so that they need no newer C
    library.
    """
    base = stack.base
    assert base
    if spec.build.builder:
        wish = ImageSpec(cuda=base.cuda, variant="devel", distro=base.distro)
        return [declared_base(spec.build.builder, wish, stack.platform, facts)]

    own = [base] if base.variant == "devel" else []
    major = wanted_cuda(stack, facts).major
    images = _ranked(ImageSpec(variant="devel", cudnn=False, distro=base.distro), stack, facts, major)
    if not images and base.glibc:
        images = _ranked(ImageSpec(variant="devel", cudnn=False), stack, facts, major)
        images = [image for image in images if image.glibc and image.glibc <= base.glibc]
    return own + images


def _ranked(wish: ImageSpec, stack: Stack, facts: Facts, major: int | None) -> list[Base]:
    known: Iterable[Base] = facts.bases(stack.platform, Dotted(str(major)) if major else None)
    images = [
        base
        for base in known
        if base_fits(wish, base)
        and base.status != "missing"
        and (wish.distro or (base.distro or "").startswith("ubuntu"))
        and "tensorrt" not in base.image
    ]
    target = wanted_cuda(stack, facts)
    images.sort(key=lambda base: (base.distro or "", base.cuda or ()), reverse=True)
    return sorted(images, key=lambda base: _remoteness(base, target))


def _remoteness(base: Base, target: Dotted) -> tuple[object, ...]:
    """Return the key that sorts bases, the nearest to the target first.

    Sighted images follow listed ones. Of two minors equally far off, the older asks less of a driver.
    """
    assert base.cuda
    major, minor = base.cuda.series
    if major == target.major:
        distance = abs(minor - target[1])
    else:
        # In another major, the nearest minor is the first of a later one, or the last of an earlier one.
        distance = minor if major > target.major else -minor
    nearness = abs(major - target.major), major, base.status == "unknown", distance, minor
    return *nearness, base.status == "eol"
