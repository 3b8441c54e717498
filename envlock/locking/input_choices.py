"""Choosing uv, Python and apt packages for each stage of a build."""

from envlock.containers.engine import Engine
from envlock.image.base.config import is_stock
from envlock.image.base.contents import BaseContents
from envlock.image.base.fetch import contents_of, engine_name
from envlock.image.inputs.apt import AptResolution, AptUpgrade, resolve_apt
from envlock.image.inputs.apt_upgrades import move_only
from envlock.image.inputs.pythons import fetch_python, find_python
from envlock.image.inputs.stages import Wishes, needs_of, presumed_contents
from envlock.image.inputs.uv import choose_installer
from envlock.model.bases import Base
from envlock.model.build_inputs import AptPackage, BuildInputs, Installer, Stage, StandalonePython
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
    if previous is None or previous.platform != lock.platform:
        return BuildInputs()

    # While the base stays, so do the fixes to its packages: without them, an upgrade would take them back.
    fixes = previous.build.apt_fixes if _pin(previous.base_facts) == _pin(lock.base_facts) else ()
    if "all" in upgrade:
        return BuildInputs(apt_fixes=fixes)

    kept = previous.build._replace(apt_fixes=fixes)
    if "uv" in upgrade:
        kept = kept._replace(uv=None)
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
        self._listed_today: set[AptPackage] = set()
        self.unavailable: list[str] = []
        self.gaps: list[SurroundingsError] = []

    def choose(self, kept: BuildInputs, upgrade: AptUpgrade) -> BuildInputs:
        """Return the inputs. `upgrade` is for the final image alone, since the builder is not shipped."""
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
        if kept.chosen_for == key and not kept.pending and not upgrade.is_asked_for:
            return kept._replace(uv=uv, pending=bool(self.gaps))

        final = self._stage(lock.base_facts, wishes, kept.final, upgrade)
        builder = Stage("builder")
        if image := lock.compiler_image:
            wishes = wishes._replace(compiles=True, standalone=bool(final.python), added=())
            builder = self._stage(
                image, wishes, kept.builder._replace(python=final.python or kept.builder_python), AptUpgrade()
            )

        days = self._snapshot_days(kept, {*final.apt, *builder.apt})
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
            apt_snapshot=max(days, default=None),
            apt_earlier_snapshots=tuple(days[1:]),
            apt_fixes=final.apt_fixes,
        )

    def _snapshot_days(self, kept: BuildInputs, packages: set[AptPackage]) -> list[str]:
        """Return the days on which the archives held these packages, the latest first."""
        if not packages:
            return []
        if not self._days or (kept.apt_days and packages == {*kept.apt, *kept.builder_apt}):
            return list(kept.apt_days)

        days = {max(self._days)}
        if not packages <= self._listed_today:
            days.update(kept.apt_days)
        return sorted(days, reverse=True)

    def _installer(self) -> Installer | None:
        try:
            return choose_installer(self._lock.platform, self._settings)
        except SurroundingsError as problem:
            self.gaps.append(problem)
            return None

    def _stage(self, base: Base, wishes: Wishes, kept: Stage, upgrade: AptUpgrade) -> Stage:
        contents, problem = read_contents(
            base, self._lock, self._settings, self._progress, offline=self._offline
        )
        self.gaps += [problem] if problem else []
        needs = needs_of(base, contents, wishes, self._project.facts, stock=is_stock(base))
        python = self._python(wishes.python, kept.python) if needs.standalone else None
        fixes = tuple(name for name in kept.apt_fixes if name not in upgrade.pinned)
        wanted = tuple(sorted({*needs.apt, *fixes}))
        stage = Stage(kept.name, python, wanted, apt_fixes=fixes)

        still_fits = wanted == kept.apt_wanted and bool(kept.apt or not wanted)
        if upgrade.is_asked_for:
            return self._upgraded(stage, base, wishes.added, upgrade, kept.apt if still_fits else None)
        if still_fits:
            return stage._replace(apt=kept.apt)
        if not wanted:
            return stage

        try:
            return _with_apt(stage, self._ask_apt(stage, base, wishes.added, upgrade).packages)
        except SurroundingsError as problem:
            message = f"{', '.join(wanted)} (apt, for {base.image}) cannot be pinned yet: {problem.message}"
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

    def _upgraded(
        self,
        stage: Stage,
        base: Base,
        added: tuple[str, ...],
        upgrade: AptUpgrade,
        locked: tuple[AptPackage, ...] | None,
    ) -> Stage:
        """Return the stage with the freed packages at today's versions. Of the `locked`, the rest stay."""
        today = self._ask_apt(stage, base, added, upgrade)
        planned = {package.name for package in today.packages}
        known = {*planned, *today.in_base, *(package.name for package in locked or ())}
        if unknown := [name for name in upgrade.names if name not in known]:
            raise InputError(f"the image has no apt package {unknown[0]}", "to add it, put it in image.apt")

        packages = today.packages
        if locked is not None and not upgrade.everything:
            packages = move_only(upgrade.names, locked, today)

        fixes = {*stage.apt_fixes, *planned.intersection(today.in_base)}.difference(upgrade.pinned)
        stage = stage._replace(
            apt_wanted=tuple(sorted({*stage.apt_wanted, *fixes})), apt_fixes=tuple(sorted(fixes))
        )
        return _with_apt(stage, packages)

    def _ask_apt(
        self, stage: Stage, base: Base, added: tuple[str, ...], upgrade: AptUpgrade
    ) -> AptResolution:
        if self._offline:
            raise SurroundingsError(
                "--no-registry also skips the distro's archive", "leave out --no-registry"
            )
        if not (base.digest or base.local_id):
            raise SurroundingsError("the image itself is not pinned")

        engine = Engine.find(self._settings)
        image = engine_name(base, self._lock.platform, engine, self._settings, self._progress)
        self._progress(f"asking apt for {', '.join(stage.apt_wanted) or 'upgrades'}")
        try:
            today = resolve_apt(stage.apt_wanted, image, engine, self._settings, added, upgrade)
        except InputError as problem:
            raise self._project.document.invalid(("image", "apt"), problem.message, problem.fix) from None

        self.unavailable += today.unavailable
        self._days += filter(None, [today.day])
        self._listed_today.update(today.packages)
        return today


def _with_apt(stage: Stage, packages: tuple[AptPackage, ...]) -> Stage:
    return stage._replace(apt=packages, apt_wanted=stage.apt_wanted if packages else ())
