"""Get the assembler its material: from the indexes, the registries, a bundle and the team's folders."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from envlock.containers.engine import Engine
from envlock.containers.registry.client import RegistryError
from envlock.image.assemble.base import BaseImage, base_from_bundle, base_from_engine, base_from_registry
from envlock.image.assemble.store import Store
from envlock.image.assemble.tasks import Once
from envlock.image.bundle.folder import images_of
from envlock.locking.inputs import fetch_build_inputs
from envlock.model.bases import Base
from envlock.model.errors import Refusal, SurroundingsError
from envlock.model.extensions import Extension
from envlock.model.findings import Finding, warning
from envlock.model.packages import LockedPackage
from envlock.model.spec.layers import Copy
from envlock.model.wording import listed
from envlock.system.progress import Progress
from envlock.system.selection.rule import TeamFiles
from envlock.workflows.build_context import BuildPlan, fetch_image, place_source
from envlock.workflows.own_files import changed_paths, hash_own_files


class PlanSupplies:
    """The `Supplies` of a planned build. `findings` grows as they are asked for."""

    def __init__(self, plan: BuildPlan, engine: Engine, store: Store, progress: Progress) -> None:
        self._plan = plan
        self._project = plan.project
        self._engine = engine
        self._store = store
        self._progress = progress
        self._once = Once()
        self._sources = plan.sources
        self.own_files = hash_own_files(plan.project)
        self.findings: list[Finding] = []

    def base(self, base: Base) -> BaseImage:
        return self._once(("base", base.image), partial(self._read_base, base))

    def wheel(self, name: str, package: LockedPackage) -> Path:
        return self._once(("wheel", package.sha256), partial(self._sources.wheel, name, package))

    def inputs(self) -> Mapping[str, Path]:
        plan = self._plan
        fetch = partial(
            fetch_build_inputs, plan.project.lock, plan.settings, self._progress, bundle=plan.bundle
        )
        return self._once("inputs", fetch)

    def place_source(self, source: Extension, target: Path) -> None:
        place_source(self._sources, source, target)

    def secret_variables(self) -> Mapping[str, str]:
        return self._plan.secrets.build_env

    def copied(self, copy: Copy) -> tuple[Path, Sequence[str]]:
        path = self._project.folder / copy.from_
        if path.is_dir():
            return path, TeamFiles(self._project.path).of_copy(copy.from_).names
        return path, ()

    def check_unchanged(self) -> None:
        if changed := changed_paths(self.own_files, hash_own_files(self._project)):
            raise SurroundingsError(f"the files in {listed(changed)} changed during the build", "build again")

    def _read_base(self, base: Base) -> BaseImage:
        plan = self._plan
        platform = plan.project.lock.platform
        if base.local_id:
            return self._from_engine(base)
        if plan.bundle:
            path = next(path for path, each in images_of(plan.project.lock).items() if each == base)
            return base_from_bundle(base, platform, plan.bundle / path, self._store)

        try:
            found = base_from_registry(base, platform, self._store, plan.settings)
        except (RegistryError, Refusal) as problem:
            if isinstance(problem, Refusal) and problem.findings[0].code != "base-vanished":
                raise
            # The engine may have it still, or reach it by a way of its own.
            found = self._from_engine(base)
            message = f"the registry did not serve {base.image}, so the engine's copy of it was packed anew"
            fix = (
                "the files are the same, but for the digest that others get, build where the registry answers"
            )
            self.findings.append(warning("base-repacked", "image", message, fix))
            return found
        return found._replace(pull=partial(self._name_in_engine, base))

    def _from_engine(self, base: Base) -> BaseImage:
        info = self._engine.require(self._name_in_engine(base))
        return base_from_engine(self._engine, info, self._store)

    def _name_in_engine(self, base: Base) -> str:
        if name := self._plan.images.get(base.image):
            return name
        return self._once(
            ("pull", base.image), partial(fetch_image, base, self._plan, self._engine, self._progress)
        )
