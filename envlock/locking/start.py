"""The first step of every solve: set up the search for a stack."""

from envlock.locking.options import SolveOptions
from envlock.locking.pin_images import BasePins
from envlock.locking.previous import previous_lock
from envlock.locking.stacks import StackSearch
from envlock.locking.torch_facts import learn_pinned_torch
from envlock.locking.torch_wish import narrow_torch
from envlock.model.errors import InputError
from envlock.project import Project
from envlock.project.stated import read_stated
from envlock.requirements.terms import allowed_pythons
from envlock.rules.capabilities.check import required_capabilities


def start_search(project: Project, images: BasePins, options: SolveOptions) -> StackSearch:
    """Return the search, with what the catalog cannot know: a newer torch, and the team's own images."""
    _check_capability_names(project)
    previous = previous_lock(project)

    spec, narrowed_by = narrow_torch(project, options)
    facts = learn_pinned_torch(project, spec, previous, options)
    own_images = images.read_own_images(facts, previous)
    pythons = allowed_pythons(read_stated(project).pythons, spec.python.version, previous)

    return StackSearch(
        project=project,
        spec=spec,
        facts=facts,
        previous=previous,
        upgrade=options.upgrade,
        fixed=own_images._replace(pythons=pythons),
        narrowed_by=narrowed_by,
    )


def _check_capability_names(project: Project) -> None:
    """Refuse a misspelt capability now, while the error can still point to its line in the file."""
    if not project.spec.policy.capabilities:
        return
    try:
        required_capabilities(project.spec, project.facts)
    except InputError as problem:
        raise project.document.invalid(("policy", "capabilities"), problem.message, problem.fix) from None
