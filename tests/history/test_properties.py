"""Laws, each over cases drawn from a fixed seed."""

import random
from itertools import pairwise, permutations

import pytest

from envlock.image.size import bytes_to_fetch
from envlock.lockfile.document import parse_document
from envlock.locking.options import SolveOptions
from envlock.locking.relock import relock
from envlock.project import Project
from envlock.rules.judge import judge
from envlock.system.settings import Settings
from envlock.upgrade.changes import LockedSpec
from envlock.upgrade.elements import moves
from envlock.upgrade.plan.states import NEW, OLD, Route
from envlock.upgrade.plan.steps import legs
from tests.support.images import succeed
from tests.support.upgrades import solved, top
from tests.support.wheels import make_wheel

pytestmark = pytest.mark.slow

GPUS = ("P100", "V100", "T4", "A100", "A10", "L4", "RTX 4090", "H100", "B200")
DRIVERS = ("470", "525", "535", "550", "555", "570", "580", "595")
TORCHES = ("2.0.1", "2.2.2", "2.4.1", "2.6.0", "2.7.1+cu118", "2.8.0", "2.10.0", "2.11.0", "2.14.1+cu126", "")
PYTHONS = (None, "3.9", "3.9", "3.13", "3.13")
EXTRAS = (
    "",
    "",
    '[build]\nextensions = ["./ops"]',
    '[policy]\ncompat = "strict"',
    '[image]\nvariant = "runtime"',
)


def random_top(rng):
    pools = {
        name: f"{rng.choice(GPUS)}@{rng.choice(DRIVERS)}" for name in rng.sample("abc", rng.randint(1, 2))
    }
    return top(rng.choice(TORCHES), rng.choice(EXTRAS), python=rng.choice(PYTHONS), **pools)


@pytest.fixture(scope="module")
def documents(facts, tmp_path_factory):
    """Solved files that pass the rules."""
    from envlock.solver.search import solutions

    rng, found, path = random.Random(11), [], tmp_path_factory.mktemp("laws") / "env.lock.toml"
    while len(found) < 24:
        project = Project(path, parse_document(random_top(rng)), facts)
        if next(solutions(project.spec, project.hosts, facts, doubtful=False), None):
            found.append(relock(project, SolveOptions(Settings(), stack_only=True)).document)
    return found


def works(side, facts, hosts=None):
    return judge(side.stack._replace(hosts=hosts or side.lock.hosts), facts).verdict == "works"


def single_order_exists(old, new, facts):
    """By trying every order of the elements."""
    route = Route(old, new, facts)
    return any(
        all(
            works(route.side({e: NEW if e in each[:n] else OLD for e in each}), facts)
            for n in range(1, len(each))
        )
        for each in permutations(route.moves)
    )


def test_every_step_of_every_plan_passes_the_rules(documents, facts):
    rng, together, stopovers = random.Random(12), 0, 0
    for _ in range(100):
        old, new = (LockedSpec(document.spec, document.lock) for document in rng.sample(documents, 2))
        route = legs(old, new, facts, bytes_to_fetch)
        for (before, after), leg in zip(pairwise([old, *(leg.after for leg in route)]), route, strict=True):
            assert works(after, facts)
            assert sorted(move.element for move in moves(before, after)) == sorted(leg.step.elements)
            if leg.step.elements == ("driver",):
                assert works(before, facts, before.lock.hosts + after.lock.hosts)
            assert len(leg.step.why_together) == (len(leg.step.elements) > 1) * len(leg.step.elements)
        assert moves(route[-1].after, new) == ()
        joint, stopover = (
            any(getattr(leg.step, key) for leg in route) for key in ("why_together", "stopover")
        )
        if joint or stopover:
            assert not single_order_exists(old, new, facts)
        else:
            assert len(route) == len(moves(old, new))
        together, stopovers = together + joint, stopovers + stopover
    assert together and stopovers


def test_applying_any_plan_reaches_its_target(cli, documents):
    rng = random.Random(13)
    for _ in range(5):
        old, new = rng.sample(documents, 2)
        cli.write(old.text)
        cli.write(new.text, "next.toml")
        steps = succeed(cli, "plan", "--to", "next.toml")["steps"]
        for _ in steps:
            succeed(cli, "plan", "--to", "next.toml", "--apply")
            succeed(cli, "solve", "--check")
        assert succeed(cli, "diff", "next.toml")["elements"] == []


def test_record_change_rollback_gives_the_same_bytes(cli, documents):
    rng, recorded = random.Random(14), {}
    for number, document in enumerate(documents[:12]):
        comment = "# " + "".join(rng.choices("a \t\"'\\é\u2028\x85\U0001f600", k=12)) + "\n"
        text = (rng.choice(["", "\ufeff"]) + comment + document.text).replace(
            "\n", rng.choice(["\n", "\r\n"])
        )
        recorded[f"p{number}"] = text.removesuffix(rng.choice(["", "\r\n"])).encode()
        cli.file.write_bytes(recorded[f"p{number}"])
        succeed(cli, "record", f"p{number}")

        changed = rng.choice(
            [rng.randbytes(200), rng.choice(documents).text.encode(), random_top(rng).encode()]
        )
        cli.file.write_bytes(changed)
        name = rng.choice(list(recorded))
        assert cli("rollback", name, "--json").json["point"]["name"] == name
        assert cli.file.read_bytes() == recorded[name]
        if changed != recorded[name]:
            cli("rollback")
            assert cli.file.read_bytes() == changed


@pytest.mark.parametrize("seed", range(3))
def test_upgrading_one_package_moves_no_unrelated_one(cli, index, seed):
    rng, names = random.Random(seed), [f"lib{n}" for n in range(9)]
    needs = {name: [other for other in names[n + 1 :] if rng.random() < 0.25] for n, name in enumerate(names)}
    for name in names:
        make_wheel(index.pypi, name, "1", requires=needs[name])
    solved(cli, top(rest='source = "pypi"', packages=names[:4]), flag="--no-registry")
    forces = {name: [other for other in needs[name] if rng.random() < 0.5] for name in names}
    for name in names:
        make_wheel(index.pypi, name, "2", requires=[*needs[name], *(f"{other}>=2" for other in forces[name])])

    def forced_by(name):
        return {name}.union(*map(forced_by, forces[name]))

    start = cli.file.read_bytes()
    for name in rng.sample(names[:4], 2):
        cli.file.write_bytes(start)
        diff = succeed(cli, "solve", "--no-registry", "--upgrade", name)["diff"]
        moved = {change["name"] for move in diff["changes"] for change in move["changes"] + move["bound"]}
        assert moved == forced_by(name)
        assert set(diff["elements"]) == moved & set(names[:4])
