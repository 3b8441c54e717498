"""The whole way of a full solve, from the file to a sealed lock."""

from envlock.locking.adjust_packages import add_runtime_wheels, replace_sdists_with_wheels, try_other_pythons
from envlock.locking.choose_stack import NoFit, PackageChoice, choose_stack
from envlock.locking.completion.lock import complete_lock
from envlock.locking.gather_requirements import Gathered, gather_requirements, kept_packages
from envlock.locking.options import SolveOptions
from envlock.locking.package_job import PackageJob
from envlock.locking.pin_images import BasePins, pin_images
from envlock.locking.seal import Relocked, seal_and_judge
from envlock.locking.source_builds import read_sources
from envlock.locking.stacks import StackSearch
from envlock.locking.start import start_search
from envlock.locking.suggest_fixes import refusal_for
from envlock.locking.upgrades import read_upgrades
from envlock.packages.family import FAMILY
from envlock.packages.index.of_other_tools import check_other_indexes
from envlock.project import Project


def lock_project(project: Project, options: SolveOptions) -> Relocked:
    """Choose a stack and packages that fit each other, and pin everything. Raise `Refusal` if none do.

    The project's files are not written. To try other limits, give them in `options`.
    """
    options = read_upgrades(options, project)
    images = BasePins(project, options)
    search = start_search(project, images, options)
    gathered = gather_requirements(project, search.previous, options)

    # Each further round knows one more real image, so the loop ends.
    while True:
        job = _package_job(search, gathered, options)
        choice = choose_stack(search.all(), job)
        choice = try_other_pythons(choice, search, job)
        if isinstance(choice, NoFit):
            raise refusal_for(choice, job)

        choice = replace_sdists_with_wheels(choice, job)
        choice = add_runtime_wheels(choice, job)

        sources = read_sources(choice.files, gathered, project)
        compiles_cuda = any(source.extension.language == "cuda" for source in sources)
        pinned = pin_images(choice.stack, search, images, needs_builder=compiles_cuda)
        if not pinned.differing:
            break
        search = search.knowing(pinned.differing)

    choice = choice._replace(stack=pinned.stack)
    _verify_unmoved_files(choice, search, job)
    doubts = check_other_indexes(choice.packages, job.indexes)
    lock, findings = complete_lock(choice, sources, gathered, search, images, options)
    return seal_and_judge(
        lock, [*images.findings, *findings, *doubts], search, torch_limits=choice.passed_over
    )


def _package_job(search: StackSearch, gathered: Gathered, options: SolveOptions) -> PackageJob:
    return PackageJob(
        spec=search.spec,
        wanted=gathered.wanted,
        facts=search.facts,
        indexes=gathered.sources.indexes,
        kept=kept_packages(search.previous, options),
        upgrade=options.upgrade,
        resolver=options.resolver,
        progress=options.progress,
    )


def _verify_unmoved_files(choice: PackageChoice, search: StackSearch, job: PackageJob) -> None:
    """Download each package that `--upgrade` names and that kept its file, which checks its hash.

    After a wrong hash, users are told to run `--upgrade NAME`. If the index still states the locked
    hash, only the file's own bytes can show that it is damaged.
    """
    if search.previous is None:
        return

    for name in job.upgrade.difference(FAMILY) & choice.files.keys():
        before = search.previous.packages.get(name)
        now = choice.files[name]
        if before and before.sha256 == now.locked.sha256 and not now.locked.url:
            job.indexes.download(now.file)
