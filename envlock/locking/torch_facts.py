"""Learning of a pinned torch that the catalog lacks."""

from envlock.catalog.tables import Catalog
from envlock.locking.options import SolveOptions
from envlock.model.errors import CannotTell
from envlock.model.facts import Facts
from envlock.model.hardware import Platform
from envlock.model.lock import Lock
from envlock.model.spec import Spec
from envlock.model.spec.python import TorchSpec
from envlock.project import Project
from envlock.rules.names.torch import never_built
from envlock.solver.wishes import is_pinned, platform_of, torch_objection


def learn_pinned_torch(project: Project, spec: Spec, previous: Lock | None, options: SolveOptions) -> Catalog:
    """Return the project's facts, with the pinned torch added from the lock or else from its wheel."""
    facts = project.facts
    wish = spec.torch
    platform = platform_of(project.spec, project.hosts)
    if not wish or not is_pinned(wish) or _catalog_tells(wish, platform, facts):
        return facts

    locked = previous.torch_build if previous else None
    if locked and not torch_objection(wish, locked):
        return facts.knowing([locked])

    if options.stack_only:
        name = f"torch{wish.version}" + (f"+{wish.suffix}" if wish.suffix else "")
        fix = "solve without --stack-only to read it from its wheel, or run `envlock catalog update`"
        raise CannotTell(f"{project.document.where('torch')}: {name} is not in the catalog", fix)

    # Imported here, so that --stack-only loads no network code.
    from envlock.catalog.update.torch import learn_torch  # noqa: PLC0415

    learned = learn_torch(
        wish.version,
        wish.suffix,
        platform,
        options.settings,
        pypi_only=wish.source == "pypi",
        progress=options.progress,
    )
    return facts.knowing(learned)


def _catalog_tells(wish: TorchSpec, platform: Platform, facts: Facts) -> bool:
    """Say whether the catalog has this build, or knows that it was never made."""
    any_build = wish._replace(suffix=None, source="any")
    listed = [build for build in facts.torch_builds if not torch_objection(any_build, build)]
    if not wish.suffix:
        return bool(listed)
    if any((build.suffix, build.platform) == (wish.suffix, platform) for build in listed):
        return True
    return any(never_built(build._replace(suffix=wish.suffix, platform=platform), facts) for build in listed)
