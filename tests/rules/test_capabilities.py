import pytest

from envlock.model.validation import Trial
from envlock.rules.capabilities.check import answer
from envlock.rules.names.stack import stack_from
from tests.support.upgrades import edit, solved, top, validated

FLEET = {"a100": "A100@535.104.05", "h100": "H100@580"}
OWN = """
[capabilities.MoE]
owner = "kernels team"
min_capability = "9.0"
min_driver = "550"
min_torch = "2.7"
"""


def cells(ran, capability):
    (row,) = (row for row in ran.json["capabilities"] if row["capability"] == capability)
    return {cell["pool"]: cell for cell in row["cells"]}


def statuses(cli, capability):
    found = cells(cli("matrix", "--json"), capability)
    return [(cell["status"], cell["blocked_by"]) for cell in found.values()]


@pytest.mark.parametrize(
    ("name", "gpu", "driver", "torch", "blocked_by"),
    [
        ("bf16", "A100", "535", "2.8.0", None),
        ("BFloat16", "T4", "535", "2.8.0", "hardware"),
        ("fp16", "P100", "535", "2.6.0", "hardware"),
        ("fp8", "A100", "470", "2.8.0", "hardware"),
        ("fp8", "H100", "535", "2.11.0+cu130", "driver"),
        ("fp8", "H100", "535", "2.0.1+cu118", "libraries"),
        ("fp8", "L4", "535", "2.2.2", "libraries"),
        ("fp8", "L4", "535", "2.3.0+cu118", "libraries"),
        ("fp8", "L4", "535", "2.3.0", None),
        ("fp4", "H100", "580", "2.11.0", "hardware"),
        ("fp4", "B200", "580", "2.7.1+cu128", "libraries"),
        ("fp4", "B200", "580", "2.8.0", None),
        ("tf32", "RTX 5090", "580", "2.6.0", "build"),
        ("fp16", "V100", "570", "2.11.0+cu128", "build"),
        ("sparsity", "H100", "570", "2.5.1", "libraries"),
        ("flash_attention", "A100", "535", "2.1.2", "libraries"),
        ("torch.compile", "A100", "470", "2.4.0+cu118", "driver"),
        ("torch.compile", "GB10", "580", "2.9.0+cu130", "libraries"),
        ("compile", "GB10", "580", "2.13.0+cu130", None),
    ],
)
def test_the_first_link_that_says_no_is_named(cli, name, gpu, driver, torch, blocked_by):
    ran = cli("can", name, "--gpu", gpu, "--driver", driver, "--torch", torch, "--json")
    (cell,) = ran.json["capabilities"][0]["cells"]
    assert (ran.code, cell["blocked_by"]) == (1 if blocked_by else 0, blocked_by)
    assert [link["question"] for link in cell["links"]] == ["hardware", "driver", "libraries", "build"]
    assert all(finding["fix"] for finding in ran.json["findings"])


@pytest.mark.parametrize(
    ("name", "parts", "blocked_by"),
    [
        ("fp8", {"arch_list": "8.0+PTX", "builds_extension": True}, "build"),
        ("fp8", {"arch_list": "8.0;9.0", "builds_extension": True}, None),
        ("bf16", {"arch_list": "8.0+PTX", "builds_extension": True}, None),
        ("torch.compile", {"python": "3.12"}, "libraries"),
        ("torch.compile", {"python": "3.11"}, None),
    ],
)
def test_the_extensions_targets_and_python_count(facts, name, parts, blocked_by):
    stack = stack_from(facts, gpus=["H100"], driver="550", torch="2.3.1", **parts)
    assert answer(name, stack, stack.hosts[0], facts).blocked_by == blocked_by


def test_not_knowing_is_never_a_yes(cli):
    assert cli("can", "bf16", "--gpu", "Z9000").code == 4
    assert cli("can", "bf16", "--gpu", "A100", "--torch", "2.99.0").code == 4
    assert cli("can", "bf16", "--torch", "2.8.0").code == 4
    cli.write(top(**FLEET))
    assert cli("can", "bf16").code == 4
    assert statuses(cli, "fp8") == [("no", "hardware"), ("unknown", "libraries")]


def test_a_misspelt_capability_is_bad_input(cli):
    cli.write(top(rest='[policy]\ncapabilities = ["bf61"]'))
    for ran in (cli("can", "bf61", "--gpu", "A100"), cli("solve", "--stack-only")):
        assert (ran.code, 'did you mean "bf16"' in ran.err) == (2, True)


def test_solve_picks_a_stack_with_the_required_capabilities_or_refuses(cli):
    required = '[policy]\ncapabilities = ["fp8"]'
    cli.write(top(rest=required, **FLEET))
    ran = cli("solve", "--stack-only", "--json")
    assert (ran.code, "capability-missing" in ran.codes("error")) == (1, True)
    solved(cli, top("<2.4", required, l4="L4@535"))
    assert cli("matrix").code == cli("can", "fp8").code == 0
    assert cli("can", "fp4").code == 1


def test_torch_compile_needs_a_compiler_in_the_image(cli):
    solved(cli, top())
    assert statuses(cli, "torch.compile") == [("expected", None)]
    solved(cli, top(rest="[build]\ntorch_compile = false"))
    assert statuses(cli, "torch.compile") == [("no", "build")]
    solved(cli, top(rest='[policy]\ncapabilities = ["torch.compile"]'))
    assert statuses(cli, "torch.compile") == [("expected", None)]


def test_a_teams_own_row_is_judged_at_each_link(cli):
    solved(cli, top(rest=OWN, **FLEET, old="H100@535"))
    assert statuses(cli, "MoE") == [("no", "hardware"), ("no", "libraries"), ("no", "driver")]
    solved(cli, top("2.8.0", OWN, **FLEET))
    assert statuses(cli, "MoE")[1] == ("expected", None)
    assert "MoE: ask kernels team" in cli("matrix").out


def test_required_packages_that_are_not_locked_yet_leave_the_answer_open(cli):
    solved(cli, top(rest='[capabilities.moe]\nmin_packages = { triton = "3.2" }'))
    assert statuses(cli, "moe") == [("unknown", "libraries")]


def test_only_a_trial_of_this_lock_on_such_a_gpu_counts_as_verified(cli):
    solved(cli, top(**FLEET))
    passed = (Trial("bf16", "verified"), Trial("fp8", "verified"), Trial("tf32", "untried"))
    validated(cli.file, "h100", capabilities=passed, partial=True)
    validated(cli.file, "h100", capabilities=passed, lock_id="sha256:" + "5" * 64)
    assert statuses(cli, "bf16") == [("expected", None)] * 2
    validated(cli.file, "h100", capabilities=passed, when="2026-03-04T05:06:07.000Z")
    assert statuses(cli, "bf16") == [("expected", None), ("verified", None)]
    assert statuses(cli, "tf32") == [("expected", None)] * 2
    where = "2026-03-04 on h100-01 (NVIDIA H100 80GB HBM3, driver 580.95.05)"
    assert f"pool h100: verified {where}: bf16, fp8" in cli("matrix").out
    assert f"verified, {where}" in cli("can", "fp8").out
    edit(cli.file, "2.6.0+cu124", "2.7.1+cu126")
    cli("solve", "--stack-only")
    assert statuses(cli, "bf16") == [("expected", None)] * 2


def test_a_failure_on_one_host_stands_until_that_host_passes(cli):
    solved(cli, top(h100="H100@580"))

    def tried(host, day, status):
        trial = Trial("fp8", status, "wrong numbers")
        validated(cli.file, "h100", host=host, when=f"2026-03-0{day}T00:00:00.000Z", capabilities=(trial,))
        return cli("can", "fp8", "--json")

    assert tried("one", 1, "failed").codes("error") == ["capability-failed"]
    assert tried("two", 2, "verified").code == 1
    assert tried("one", 3, "verified").code == 0
