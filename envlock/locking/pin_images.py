"""Read the base and the builder from their registries, and pin them by digest.

Until an image is read, the solver works with what the catalog says of it.
"""

from typing import NamedTuple

from envlock.catalog.tables import Catalog
from envlock.locking.options import SolveOptions
from envlock.locking.stacks import StackSearch
from envlock.model.bases import Base
from envlock.model.errors import SurroundingsError
from envlock.model.findings import Finding, note, verdict_of, warning
from envlock.model.lock import Lock
from envlock.model.spec.image import ImageSpec
from envlock.model.stack import Stack
from envlock.project import Project
from envlock.rules.judge import findings_of
from envlock.solver.search import HeldElements
from envlock.solver.wishes import declared_base, is_name_of, platform_of


class PinnedImages(NamedTuple):
    """A stack on real images. If some are `differing` from what was assumed, it must be chosen again."""

    stack: Stack
    differing: list[Base]


def pin_images(
    chosen: Stack, search: StackSearch, images: "BasePins", *, needs_builder: bool
) -> PinnedImages:
    """Choose the images that suit a stack's torch, Python and packages, and read them."""
    torch = chosen.torch
    if torch and torch.published != "matrix":
        # The resolver has just seen this build on the index.
        torch = torch._replace(published="yes")

    held = search.fixed._replace(
        torch=torch, python=chosen.python, packages=chosen.packages, compiles=needs_builder
    )
    assumed = search.holding(held).best()

    base = assumed.base and images.read(assumed.base, search.facts)
    builder = assumed.builder and images.read(assumed.builder, search.facts)
    real = assumed._replace(base=base, builder=builder)
    just_read = [image for image in (base, builder) if image and image not in (assumed.base, assumed.builder)]
    if not just_read:
        return PinnedImages(real, [])

    has_other_python = base and base.python and base.python.series != assumed.python
    if has_other_python or verdict_of(findings_of(real, search.facts)) != "works":
        return PinnedImages(real, just_read)
    return PinnedImages(real, [])


def is_pinned(base: Base) -> bool:
    """Say whether an image's facts were read from the image itself."""
    return base.origin == "config"


class BasePins:
    """Reads each image at most once. `findings` name those that could not be pinned.

    With `--stack-only` nothing is read. With `--no-registry` only the team's own images are, from the engine.
    """

    def __init__(self, project: Project, options: SolveOptions) -> None:
        self._spec = project.spec
        self._options = options
        self._platform = platform_of(project.spec, project.hosts)
        self._read: dict[str, Base] = {}
        self.findings: list[Finding] = []

    def was_read(self, base: Base) -> bool:
        return base.image in self._read

    def read_own_images(self, facts: Catalog, previous: Lock | None) -> HeldElements:
        """Read the images that the file names. They come first, since all else must suit them."""
        locked_base = locked_builder = None
        if previous and previous.platform == self._platform and not self._options.frees("image"):
            locked_base = previous.base_facts
            locked_builder = previous.builder

        image = self._spec.image
        base = None
        if image.base:
            base = self._read_own(image.base, image, locked_base, facts)

        builder = None
        if self._spec.build.builder:
            wish = ImageSpec(cuda=base.cuda if base else image.cuda, variant="devel")
            builder = self._read_own(self._spec.build.builder, wish, locked_builder, facts)

        return HeldElements(base=base, builder=builder)

    def read(self, base: Base, facts: Catalog, *, is_own: bool = False) -> Base:
        """Return an image as it really is, or as given if it cannot or need not be read."""
        if is_pinned(base) or self._options.stack_only:
            return base
        if base.image not in self._read:
            self._read[base.image] = self._fetch(base, facts, is_own)
        return self._read[base.image]

    def _read_own(self, name: str, wish: ImageSpec, locked: Base | None, facts: Catalog) -> Base:
        declared = declared_base(name, wish, self._platform, facts)
        if not (locked and is_name_of(name, locked) and is_pinned(locked)):
            return self.read(declared, facts, is_own=True)

        # The locked image stays. The file may add what the image does not say of itself.
        return locked._replace(
            cuda=locked.cuda or declared.cuda,
            variant=locked.variant or declared.variant,
            distro=locked.distro or declared.distro,
        )

    def _fetch(self, base: Base, facts: Catalog, is_own: bool) -> Base:
        options = self._options
        unpinned = f"{base.image} is not pinned by digest"
        if options.no_registry and not is_own:
            self.findings.append(note("base-unpinned", "image", f"{unpinned}; `envlock build` will pin it"))
            return base

        # Imported here, so that --stack-only loads no network code.
        from envlock.locking.bases import read_base, read_local_base  # noqa: PLC0415

        reader = read_local_base if options.no_registry else read_base
        try:
            return reader(base, self._platform, facts, options.settings, options.progress) or base
        except SurroundingsError as problem:
            fix = "`envlock build` will pin it; or set registry_mirror and solve again"
            self.findings.append(warning("base-unpinned", "image", f"{unpinned}: {problem.message}", fix))
            return base
