"""Laws of the solver, over seeded random fleets and wishes."""

from pathlib import Path

import pytest
import tomlkit
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from envlock.lockfile.document import parse_document
from envlock.locking.options import SolveOptions
from envlock.locking.relock import relock
from envlock.model.errors import Refusal
from envlock.model.stack import Stack
from envlock.project import Project
from envlock.rules.judge import judge
from envlock.rules.names.torch import published_builds
from envlock.solver.conflicts import NoSolution
from envlock.solver.wishes import torch_objection
from envlock.system.settings import Settings

pytestmark = pytest.mark.slow

GPUS = ["K80", "P100", "GTX 1080", "V100", "T4", "A100", "RTX 3090", "L4", "H100", "B200", "RTX 5090", "B300"]
DRIVERS = [
    "450.80.02",
    "470",
    "520",
    "525.60.13",
    "535",
    "545",
    "550",
    "560",
    "570",
    "575",
    "580",
    "595",
    "620",
]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100, phases=[Phase.generate])


def law(*strategies, real_cases):
    """Make a seeded test of a function that returns True when the law applied to its example.

    A law about solutions says nothing of a fleet that has none, so the cases that count are counted.
    """

    def make_test(check):
        def test(facts):
            applied = []

            @seeded
            @given(st.tuples(*strategies))
            def try_example(example):
                applied.append(check(facts, *example))

            try_example()
            assert applied.count(True) >= real_cases

        return test

    return make_test


def table(**keys):
    return st.fixed_dictionaries({}, optional={key: st.sampled_from(values) for key, values in keys.items()})


def sometimes(strategy):
    return st.one_of(st.just({}), st.just({}), strategy)


pools = st.lists(
    st.fixed_dictionaries(
        {"gpus": st.lists(st.sampled_from(GPUS), min_size=1, max_size=2, unique=True)},
        optional={"driver": st.sampled_from(DRIVERS)},
    ),
    min_size=1,
    max_size=3,
).map(lambda found: [{"name": f"p{n}", **pool} for n, pool in enumerate(found)])
plain_files = st.fixed_dictionaries(
    {
        "pools": pools,
        "torch": sometimes(
            table(version=[">=2.6", "<2.5", "2.8.0"], suffix=["cu118", "cu128"], source=["pypi"])
        ),
        "python": sometimes(table(version=["3.9", "3.12", "3.14"])),
        "policy": sometimes(table(compat=["strict"])),
    }
)
files = st.builds(
    lambda file, **more: file | {key: value for key, value in more.items() if value},
    plain_files,
    image=sometimes(table(cuda=["11.8", "12.4", "13.0"], distro=["ubuntu22.04", "ubi9"], cudnn=[True])),
    build=sometimes(table(arch_list=["8.0+PTX", "7.0;9.0"], extensions=[["./ops"]], arch_policy=["single"])),
    policy=sometimes(table(compat=["forward"])),
)


def relocked(text, facts):
    project = Project(Path("env.lock.toml"), parse_document(text), facts)
    return relock(project, SolveOptions(Settings(), stack_only=True))


def solution(file, facts):
    """The locked stack, if there is one that is known to work."""
    try:
        result = relocked(tomlkit.dumps(file), facts)
    except Refusal:
        return None
    document = result.document
    return None if any(f.undecided for f in result.findings) else document.lock.stack(document.spec)


@law(files, real_cases=30)
def test_every_solution_passes_the_rules_and_a_second_solve_changes_no_byte(facts, file):
    try:
        document = relocked(tomlkit.dumps(file), facts).document
    except NoSolution:
        return False
    reread = parse_document(document.text)
    assert reread.lock == document.lock
    assert judge(reread.lock.stack(reread.spec), facts).verdict != "fails"
    assert document.text.startswith(tomlkit.dumps(file))
    assert relocked(document.text, facts).document.text == document.text
    return True


@law(plain_files, real_cases=30)
def test_nothing_newer_passes_the_rules_on_any_base(facts, file):
    project = Project(Path("env.lock.toml"), parse_document(tomlkit.dumps(file)))
    spec, chosen = project.spec, solution(file, facts)
    bases = [base for base in facts.bases("linux/amd64") if base.variant == "base" and "ubuntu" in base.image]
    passed_over = False
    for build in published_builds("linux/amd64", facts):
        if (chosen is None or build.version > chosen.torch.version) and not torch_objection(
            spec.torch, build
        ):
            passed_over = True
            stack = Stack(project.hosts, torch=build, python=spec.python.version, compat=spec.policy.compat)
            if judge(stack, facts).verdict == "works":
                assert all(judge(stack._replace(base=base), facts).verdict != "works" for base in bases)
    return passed_over


@law(plain_files, st.sampled_from(DRIVERS), real_cases=10)
def test_a_newer_driver_within_the_ceiling_never_loses_a_solution(facts, file, driver):
    before = solution(file, facts)
    if before is None:
        return False
    pool, hosts = file["pools"][0], [host for host in before.hosts if host.pool == "p0"]
    ceiling = min(facts.generations[host.gpu.capability].last_branch or 999 for host in hosts)
    branch = min(max(int(driver[:3]), int(pool.get("driver", "999")[:3]) + 1), ceiling)
    known = [each.branch for each in facts.driver_branches if each.branch >= branch]
    if not known or "driver" not in pool:
        return False
    after = solution(file | {"pools": [pool | {"driver": str(known[0])}, *file["pools"][1:]]}, facts)
    assert after.torch.version >= before.torch.version
    return True


@law(files, real_cases=30)
def test_every_conflict_has_fixes_and_each_works_when_typed_into_the_file(facts, file):
    try:
        relocked(tomlkit.dumps(file), facts)
    except NoSolution as refusal:
        conflict, advice = refusal.conflict, refusal.fix
    else:
        return False
    assert conflict.clashes
    assert conflict.fixes or advice.startswith("split pool")
    for fix in conflict.fixes:
        placed = set()
        for image in fix.images:
            part = _edited(file, fix, image)
            assert solution(part, facts).torch.label == image.torch, fix.description
            placed |= {(pool["name"], gpu) for pool in part["pools"] for gpu in pool["gpus"]}
        assert placed == {(pool["name"], gpu) for pool in file["pools"] for gpu in pool["gpus"]}
    return True


def _edited(file, fix, image):
    file = {name: dict(value) for name, value in file.items() if name != "pools"} | {"pools": file["pools"]}
    drivers = {edit.pool: {"driver": edit.value} for edit in fix.edits if edit.pool}
    for edit in fix.edits:
        if not edit.pool:
            name, key = edit.key.split(".")
            file.setdefault(name, {}).pop(key, None)
            file[name] |= {key: edit.value} if edit.value else {}
    file["pools"] = [
        pool | drivers.get(pool["name"], {}) | {"gpus": list(image.gpus[pool["name"]])}
        for pool in file["pools"]
        if pool["name"] in image.gpus
    ]
    return file
