"""The gates, on stand-in evidence: the GPU's part is played by `gpu`, which hands out measurements."""

import random

import pytest

from envlock.history.promotion.workload_gates import workload_gates
from envlock.model.errors import SurroundingsError
from envlock.model.findings import error, warning
from envlock.model.spec.promote import PromoteSpec
from envlock.model.validation import WorkloadRun
from tests.support.images import project_text, publish, succeed
from tests.support.upgrades import built, edit, solved, top, validated, workload

pytestmark = pytest.mark.slow

NEW_IMAGE = "sha256:" + "4" * 64
SLOW = (0.130, 0.131, 0.129, 0.132, 0.130)


@pytest.fixture
def gpu(monkeypatch):
    """A list of what the next runs of the workload give. Empty, this host has no GPU."""
    results = []

    def run_workload(project, image, command, repeats, **_):
        if not results:
            raise SurroundingsError("no GPU can be given to a container")
        return results.pop(0)._replace(command=command)

    monkeypatch.setattr("envlock.workflows.record.run_workload", run_workload)
    return results


def with_baseline(cli, gpu, **pools):
    """A baseline `v1`, then a new lock whose image has passed canary. Returns the baseline's bytes."""
    good = solved(cli, top(**pools)).read_bytes()
    built(cli.file)
    gpu.append(workload())
    succeed(cli, "record", "v1", "--baseline")
    solved(cli, top("2.7.1+cu126", **pools))
    built(cli.file, NEW_IMAGE)
    validated(cli.file, image_id=NEW_IMAGE)
    succeed(cli, "promote", "canary")
    return good


def stopped(cli, *arguments):
    ran = cli("promote", *arguments, "--json")
    return ran.code, ran.codes("error") or ran.codes("warning")


@pytest.mark.parametrize(
    "evidence",
    [
        None,
        {"partial": True, "gpu": None},
        {"image_id": NEW_IMAGE},
        {"image_id": None},
        {"lock_id": "sha256:" + "5" * 64},
        {"driver": "525.60.13"},
        {"pool": "h100"},
    ],
    ids=["none", "no GPU", "another image", "a tag alone", "another lock", "an older driver", "another GPU"],
)
def test_canary_takes_only_evidence_about_this_lock_image_and_fleet(cli, evidence):
    built(solved(cli, top()))
    if evidence:
        validated(cli.file, **evidence)
    assert stopped(cli, "canary") == (1, ["promote-not-validated"])
    validated(cli.file)
    assert succeed(cli, "promote", "canary")["verdict"] == "works"


def test_canary_judges_the_capabilities_that_the_file_requires(cli):
    built(solved(cli, top(rest='[policy]\ncapabilities = ["bf16"]')))
    validated(cli.file)
    succeed(cli, "promote", "canary")

    # The team's own catalog now says that bf16 needs a later GPU.
    cli.write("capability,min_gpu\nbf16,9.0\n", ".envlock/catalog/capabilities.csv")
    code, errors = stopped(cli, "canary")
    assert code == 1 and any(error.startswith("capability") for error in errors)


def test_with_no_image_nothing_is_promoted(cli):
    solved(cli, top())
    assert stopped(cli, "canary") == (1, ["promote-no-image"])
    assert cli("record", "v1", "--baseline", "--json").codes() == ["promote-no-image"]
    assert cli("promote", "canry").code == 2


def test_one_hosts_failure_stands_until_that_host_passes(cli):
    built(solved(cli, top()))
    broken = {"verdict": "fails", "findings": (error("wrong-library", "libraries", "cuDNN is hidden"),)}
    validated(cli.file, host="a100-02", **broken)
    validated(cli.file)
    validated(cli.file, host="a100-02", partial=True, gpu=None)
    assert stopped(cli, "canary") == (1, ["promote-validation-failed", "wrong-library"])
    validated(cli.file, host="a100-02", findings=(warning("older-kernels", "framework", "slow"),))
    assert cli("promote", "canary", "--json").codes() == ["older-kernels"]


def test_a_validation_that_could_not_tell_is_no_pass(cli):
    built(solved(cli, top()))
    validated(cli.file, verdict="unknown")
    assert stopped(cli, "canary") == (4, ["promote-validation-unknown"])


def test_a_driver_upgrade_needs_evidence_from_the_new_driver(cli):
    built(solved(cli, top()))
    validated(cli.file, driver="535.104.05")
    succeed(cli, "promote", "canary")
    solved(cli, top(a100="A100@580"))
    assert stopped(cli, "pool") == (1, ["promote-out-of-order", "promote-not-validated"])


def test_stages_go_in_order_and_need_a_baseline(cli, gpu):
    built(solved(cli, top()))
    validated(cli.file)
    assert stopped(cli, "pool") == (1, ["promote-out-of-order"])
    succeed(cli, "promote", "canary")
    assert stopped(cli, "fleet") == (1, ["promote-out-of-order"])
    assert stopped(cli, "pool") == (1, ["promote-no-baseline"])


@pytest.mark.parametrize(
    ("found", "code"),
    [
        (workload(SLOW), "promote-slower"),
        (workload(loss=0.525), "promote-wrong-numbers"),
        (workload(loss=float("nan")), "promote-wrong-numbers"),
        (workload()._replace(runs=(WorkloadRun({"other": 1}, (0.1,)),) * 5), "promote-wrong-numbers"),
        (workload()._replace(runs=workload().runs[1:] + workload(loss=9).runs[:1]), "promote-wrong-numbers"),
        (workload()._replace(findings=(error("workload-failed", "code", "it crashed"),)), "workload-failed"),
    ],
    ids=["30% slower", "5% off", "NaN", "a metric missing", "one wrong repeat", "a crash"],
)
def test_a_bad_workload_is_stopped_and_rolled_back(cli, gpu, found, code):
    good = with_baseline(cli, gpu)
    bad = cli.file.read_bytes()
    gpu.append(found)
    ran = cli("promote", "pool")
    assert ran.code == 1 and "envlock rollback v1" in ran.out and cli.file.read_bytes() == bad
    assert stopped(cli, "fleet") == (1, ["promote-out-of-order"])
    assert stopped(cli, "pool", "--auto-rollback") == (1, [code])
    assert cli.file.read_bytes() == good
    assert "stopped" in cli("history").out


def test_every_pool_needs_its_own_evidence_and_waiting_rolls_nothing_back(cli, gpu):
    with_baseline(cli, gpu, a100="A100@535", h100="H100@535")
    candidate = cli.file.read_bytes()
    gpu.append(workload())
    ran = cli("promote", "pool", "--auto-rollback", "--json")
    assert (ran.codes(), cli.file.read_bytes()) == (
        ["promote-not-validated", "promote-not-rolled-back"],
        candidate,
    )
    validated(cli.file, "h100", NEW_IMAGE)
    assert stopped(cli, "pool") == (1, ["promote-not-measured"])

    # Another model's time says nothing, but its numbers do.
    validated(cli.file, "h100", NEW_IMAGE, workload=workload(SLOW, loss=0.6, pool="h100"))
    assert stopped(cli, "pool", "--no-run") == (1, ["promote-wrong-numbers"])
    validated(cli.file, "h100", NEW_IMAGE, workload=workload(SLOW, pool="h100"))
    assert stopped(cli, "pool", "--no-run") == (0, ["promote-time-not-compared"])


def test_a_baseline_gathers_each_gpu_model_under_one_name(cli, gpu):
    built(solved(cli, top(a100="A100@535", h100="H100@535")))
    gpu += [workload(), workload(pool="h100")]
    succeed(cli, "record", "v1", "--baseline")
    assert len(succeed(cli, "record", "v1", "--baseline")["point"]["baseline_on"]) == 2
    assert cli("record", "v2", "--baseline").code == 3


def test_measurements_of_another_workload_are_no_evidence(cli, gpu):
    with_baseline(cli, gpu)
    gpu.append(workload())
    succeed(cli, "promote", "pool")
    edit(cli.file, "[torch]", '[promote]\nworkload = "python other.py"\n\n[torch]')
    assert stopped(cli, "fleet") == (1, ["promote-not-measured"])
    gpu.append(workload())
    assert stopped(cli, "pool") == (4, ["promote-workload-changed"])


def test_noise_asks_for_more_repeats_and_never_rolls_back(cli, gpu):
    with_baseline(cli, gpu)
    gpu += [workload((0.1, 0.1, 0.1, 0.2, 0.2)), workload(), workload()]
    assert "10 repeats" in succeed(cli, "promote", "pool")["gates"][-1]["detail"]
    candidate = cli.file.read_bytes()
    gpu[:] = [workload((0.09, 0.1, 0.11, 0.13, 0.15))] * 3
    assert stopped(cli, "pool", "--auto-rollback") == (4, ["promote-too-noisy"])
    assert (gpu, cli.file.read_bytes()) == ([], candidate)


def test_the_limits_are_the_files(cli, gpu):
    with_baseline(cli, gpu)
    edit(cli.file, "[torch]", '[promote]\nmax_slowdown = "40%"\ntolerances = { loss = 0.1 }\n\n[torch]')
    gpu.append(workload(SLOW, loss=0.525))
    succeed(cli, "promote", "pool")
    edit(cli.file, '"40%"', "40")
    assert 'add the sign: "40%"' in cli("promote", "pool").err
    edit(cli.file, "max_slowdown = 40", "repeats = 2")
    assert "promote.repeats" in cli("promote", "pool").err


def test_a_baseline_that_a_rollback_abandoned_is_not_compared_with(cli, gpu):
    with_baseline(cli, gpu)
    gpu.append(workload(loss=0.9))
    succeed(cli, "record", "v2", "--baseline")
    succeed(cli, "rollback", "v1")
    solved(cli, top("2.8.0+cu126"))
    built(cli.file)
    validated(cli.file)
    succeed(cli, "promote", "canary")
    gpu.append(workload())
    assert succeed(cli, "promote", "pool")["baseline"] == "v1"
    assert stopped(cli, "pool", "--baseline", "v2") == (1, ["promote-wrong-numbers"])


def noisy(rng, repeats, slowdown, noise):
    """Log-normal noise, and one repeat in twenty disturbed by a neighbour."""
    factors = (rng.lognormvariate(0, noise) * (1.5 if rng.random() < 0.05 else 1) for _ in range(repeats))
    runs = (WorkloadRun({"loss": rng.gauss(0.5, 0.001)}, (0.1 * slowdown * factor,)) for factor in factors)
    return workload()._replace(runs=tuple(runs))


def statuses(slowdown, noise, trials=1000):
    """The outcome of many promotions, each with up to two more rounds, as `promote pool` makes them."""
    rng, found = random.Random(5), []
    for _ in range(trials):
        baseline, candidate = noisy(rng, 5, 1, noise), noisy(rng, 15, slowdown, noise)
        rounds = (
            workload_gates(candidate._replace(runs=candidate.runs[:n]), [baseline], PromoteSpec())
            for n in (5, 10, 15)
        )
        worst = (time.status if numbers.status == "passed" else "failed" for numbers, time in rounds)
        found.append(next((status for status in worst if status != "undecided"), "undecided"))
    return {status: found.count(status) / trials for status in ("passed", "undecided", "failed")}


@pytest.mark.parametrize("noise", [0.01, 0.03, 0.05])
def test_noise_trips_no_gate_and_hides_no_slowdown(noise):
    unchanged, slower = statuses(1.0, noise), statuses(1.3, noise)
    assert unchanged["failed"] <= 0.002 and unchanged["passed"] >= 0.85
    assert slower["passed"] <= 0.002 and slower["failed"] >= 0.95


@pytest.mark.engine
def test_the_last_stage_tags_the_image_golden(cli, gpu, index, engine, registry, local_base):
    publish(index.pypi, index.pytorch("cu126"))
    solved(cli, project_text(local_base, packages=()), flag="--no-registry")
    succeed(cli, "build", "--tag", f"{registry}/promoted:1", "--push")
    image = engine.inspect(f"{registry}/promoted:1")["Id"]
    (partial,) = cli("validate", "--no-gpu", "--json").json["records"]
    assert (partial["image_id"], cli("promote", "canary").code) == (image, 1)
    validated(cli.file, "h100", image, host=partial["host"])
    gpu += [workload(pool="h100")] * 2
    succeed(cli, "record", "v1", "--baseline")
    for stage in ("canary", "pool"):
        succeed(cli, "promote", stage)
        assert engine.run("image", "inspect", "trainer:golden").returncode
    for _ in range(2):
        assert succeed(cli, "promote", "fleet", "--push")["golden_point"] == "golden-1"
    assert engine.inspect("trainer:golden")["Id"] == image

    golden = cli.file.read_bytes()
    edit(cli.file, "[image]", '[image]\nenv = { A = "1" }')
    assert succeed(cli, "rollback", "golden")["image"]["where"] == "engine"
    assert cli.file.read_bytes() == golden
    engine("rmi", "--force", image)
    assert succeed(cli, "rollback", "golden")["image"]["where"] == "registry"
    engine("pull", f"{registry}/promoted:golden")
    assert engine.inspect(f"{registry}/promoted:golden")["Id"] == image


@pytest.mark.engine
def test_an_image_that_is_nowhere_is_reported_gone(cli, index, engine, registry):
    solved(cli, top(), flag="--no-registry")
    built(cli.file, pushed=f"{registry}/never@sha256:{'6' * 64}")
    succeed(cli, "record", "v1")
    assert succeed(cli, "rollback", "v1")["image"]["where"] == "gone"
