"""Choosing uv, Python and apt packages for each stage of a build."""

from envlock.containers.engine import Engine
from envlock.image.base.config import is_stock
from envlock.image.base.contents import BaseContents
from envlock.image.base.fetch import contents_of, engine_name
from envlock.image.inputs.apt import resolve_apt
from envlock.image.inputs.pythons import fetch_python, find_python
from envlock.image.inputs.stages import Wishes, needs_of, presumed_contents
from envlock.image.inputs.uv import choose_installer
from envlock.model.bases import Base
from envlock.model.build_inputs import BuildInputs, Installer, Stage, StandalonePython
from envlock.model.errors import InputError, Refusal, SurroundingsError
from envlock.model.findings import error
from envlock.model.identity import canonical_json, digest_of
from envlock.model.lock import Lock
from envlock.model.versions import Dotted
from envlock.project import Project
from envlock.rules.capabilities.check import has_compiler
from envlock.system.downloads import hash_file
from envlock.system.progress import Progress
from envlock.system.settings import Settings


def _pin(base: Base | None) -> str | None:
    return base and (base.local_id or base.digest or base.image)


def _key(lock: Lock, wishes: Wishes) -> str:
    asked = [_pin(lock.base_facts), _pin(lock.compiler_image), str(lock.python), wishes.apt, wishes.compiles]
    return digest_of(canonical_json([*asked, *wishes.added]))[7:23]


def read_contents(
    base: Base, lock: Lock, settings: Settings, progress: Progress, *, offline: bool
) -> tuple[BaseContents, SurroundingsError | None]:
    """Return what an image holds or, with the reason why it cannot be read, what it is presumed to."""
    if is_stock(base):
        return presumed_contents(base), None
    try:
        return contents_of(base, lock.platform, settings, progress, no_registry=offline), None
    except SurroundingsError as problem:
        return presumed_contents(base), problem


def kept_inputs(previous: Lock | None, lock: Lock, upgrade: frozenset[str]) -> BuildInputs:
    """Return the earlier inputs, less those that are freed or that were for another image."""
    if previous is None or "all" in upgrade or previous.platform != lock.platform:
        return BuildInputs()
    kept = previous.build._replace(uv=None) if "uv" in upgrade else previous.build
    if "python" in upgrade:
        kept = kept._replace(chosen_for="", python=None, builder_python=None)
    if "image" in upgrade or _pin(previous.base_facts) != _pin(lock.base_facts):
        kept = kept._replace(chosen_for="", apt=())
    if "image" in upgrade or _pin(previous.compiler_image) != _pin(lock.compiler_image):
        kept = kept._replace(chosen_for="", builder_apt=())
    return kept


class AptPending(SurroundingsError):
    """No engine or archive was at hand to ask."""


class InputChooser:
    """One choice of inputs. `gaps` holds why any part could not be pinned.

    `unavailable` are the packages that `solve` added, and that the base's archives turn out to lack.
    """

    def __init__(
        self,
        project: Project,
        lock: Lock,
        settings: Settings,
        progress: Progress,
        *,
        offline: bool = False,
        downloads: bool = False,
    ) -> None:
        self._project = project
        self._lock = lock
        self._settings = settings
        self._progress = progress
        self._offline = offline
        self._downloads = downloads
        self._days: list[str] = []
        self.unavailable: list[str] = []
        self.gaps: list[SurroundingsError] = []

    def choose(self, kept: BuildInputs) -> BuildInputs:
        spec = self._project.spec
        lock = self._lock
        assert lock.python, "Python is chosen first"
        wishes = Wishes(
            python=lock.python,
            apt=tuple(sorted(set(spec.image.apt))),
            compiles=has_compiler(spec, lock, self._project.facts),
            added=tuple(name for name, addition in lock.system.items() if addition.kind == "apt"),
        )
        key = _key(lock, wishes)
        uv = kept.uv or self._installer()
        if kept.chosen_for == key and not kept.pending:
            return kept._replace(uv=uv, pending=bool(self.gaps))

        final = self._stage(lock.base_facts, wishes, kept.final)
        builder = Stage("builder")
        if image := lock.compiler_image:
            wishes = wishes._replace(compiles=True, standalone=bool(final.python), added=())
            builder = self._stage(
                image, wishes, kept.builder._replace(python=final.python or kept.builder_python)
            )

        return BuildInputs(
            uv=uv,
            chosen_for=key,
            pending=bool(self.gaps),
            python=final.python,
            apt_wanted=final.apt_wanted,
            apt=final.apt,
            builder_python=builder.python,
            builder_apt_wanted=builder.apt_wanted,
            builder_apt=builder.apt,
            apt_snapshot=max(self._days, default=kept.apt_snapshot) if final.apt or builder.apt else None,
        )

    def _installer(self) -> Installer | None:
        try:
            return choose_installer(self._lock.platform, self._settings)
        except SurroundingsError as problem:
            self.gaps.append(problem)
            return None

    def _stage(self, base: Base, wishes: Wishes, kept: Stage) -> Stage:
        contents, problem = read_contents(
            base, self._lock, self._settings, self._progress, offline=self._offline
        )
        self.gaps += [problem] if problem else []
        needs = needs_of(base, contents, wishes, self._project.facts, stock=is_stock(base))
        stage = Stage(
            kept.name, self._python(wishes.python, kept.python) if needs.standalone else None, needs.apt
        )
        if needs.apt == kept.apt_wanted and (kept.apt or not needs.apt):
            return stage._replace(apt=kept.apt)

        try:
            return self._with_apt(stage, base, wishes.added) if needs.apt else stage
        except SurroundingsError as problem:
            message = (
                f"{', '.join(needs.apt)} (apt, for {base.image}) cannot be pinned yet: {problem.message}"
            )
            self.gaps.append(AptPending(message, problem.fix))
            return stage

    def _python(self, version: Dotted, kept: StandalonePython | None) -> StandalonePython:
        platform = self._lock.platform
        python = kept if kept and kept.version.starts_with(version) else None
        python = python or find_python(version, platform, self._project.facts)
        if python is None:
            message = (
                f"the base has no Python {version}, and no standalone build of it is known for {platform}"
            )
            fix = "change python.version, use a base that has it, or upgrade uv"
            raise Refusal(error("python-unavailable", "python", message, fix))
        if python.sha256 is None and self._downloads:
            return python._replace(sha256=hash_file(fetch_python(python, platform, self._settings)))
        if python.sha256 is None:
            self.gaps.append(SurroundingsError(f"the catalog has no hash for {python.file}"))
        return python

    def _with_apt(self, stage: Stage, base: Base, added: tuple[str, ...]) -> Stage:
        if self._offline:
            raise SurroundingsError("the distro's archive was not asked", "leave out --no-registry")
        if not (base.digest or base.local_id):
            raise SurroundingsError("the image itself is not pinned")

        engine = Engine.find(self._settings)
        image = engine_name(base, self._lock.platform, engine, self._settings, self._progress)
        self._progress(f"asking apt for {', '.join(stage.apt_wanted)}")
        try:
            packages, day, unavailable = resolve_apt(stage.apt_wanted, image, engine, self._settings, added)
        except InputError as problem:
            raise self._project.document.invalid(("image", "apt"), problem.message, problem.fix) from None

        self.unavailable += unavailable
        self._days += filter(None, [day])
        return stage._replace(apt=packages, apt_wanted=stage.apt_wanted if packages else ())
