"""For `solve`: the base and the builder as they really are, each read at most once."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

from envlock.catalog.tables import Catalog
from envlock.locking.options import SolveOptions
from envlock.model.bases import Base
from envlock.model.errors import SurroundingsError
from envlock.model.findings import Finding, note, warning
from envlock.model.lock import Lock
from envlock.model.spec.image import ImageSpec
from envlock.project import Project
from envlock.solver.search import HeldElements
from envlock.solver.wishes import declared_base, is_name_of, platform_of


def is_pinned(base: Base) -> bool:
    return base.origin == "config"


class BasePins:
    """With `stack_only` nothing is read; with `no_registry` only a team's own image, from the engine."""

    def __init__(self, project: Project, options: SolveOptions) -> None:
        self._project = project
        self._options = options
        self._platform = platform_of(project.spec, project.hosts)
        self._read: dict[str, Base] = {}
        self.findings: list[Finding] = []

    def was_read(self, base: Base) -> bool:
        return base.image in self._read

    def read_own_images(self, facts: Catalog, previous: Lock | None) -> HeldElements:
        """Read the images that the file names. They come first, since the rest must suit them."""
        spec = self._project.spec
        stays = previous and previous.platform == self._platform and not self._options.frees("image")
        held = previous if stays else None
        base = builder = None
        if spec.image.base:
            base = self._own(spec.image.base, spec.image, held.base_facts if held else None, facts)
        if spec.build.builder:
            wish = ImageSpec(cuda=base.cuda if base else spec.image.cuda, variant="devel")
            builder = self._own(spec.build.builder, wish, held.builder if held else None, facts)
        return HeldElements(base=base, builder=builder)

    def _own(self, name: str, wish: ImageSpec, locked: Base | None, facts: Catalog) -> Base:
        declared = declared_base(name, wish, self._platform, facts)
        if locked and is_name_of(name, locked) and is_pinned(locked):
            unstated = [key for key in ("cuda", "variant", "distro") if not getattr(locked, key)]
            return locked._replace(**{key: getattr(declared, key) for key in unstated})
        return self.read(declared, facts, own=True)

    def read(self, base: Base, facts: Catalog, *, own: bool = False) -> Base:
        if is_pinned(base) or self._options.stack_only:
            return base
        if base.image not in self._read:
            self._read[base.image] = self._fetch(base, facts, own)
        return self._read[base.image]

    def _fetch(self, base: Base, facts: Catalog, own: bool) -> Base:
        later = f"{base.image} is not pinned by digest"
        if self._options.no_registry and not own:
            self.findings.append(note("base-unpinned", "image", f"{later}; `envlock build` will pin it"))
            return base

        from envlock.locking.bases import read_base, read_local_base

        reader = read_local_base if self._options.no_registry else read_base
        try:
            return reader(base, self._platform, facts, self._options.settings, self._options.progress) or base
        except SurroundingsError as problem:
            fix = "`envlock build` will pin it; or set registry_mirror and solve again"
            self.findings.append(warning("base-unpinned", "image", f"{later}: {problem.message}", fix))
            return base
