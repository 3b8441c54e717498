import pytest

from envlock.project import Project
from envlock.project.judging import open_locked
from tests.support.images import succeed
from tests.support.upgrades import edit, publish_newer, solved, top
from tests.support.wheels import make_wheel

pytestmark = pytest.mark.slow

PYPI = 'source = "pypi"'
TARGET = top("2.11.0+cu130", a100="A100@580")


def planned(cli, old, new):
    solved(cli, old)
    cli.write(new, "next.toml")
    return cli("plan", "--to", "next.toml", "--json")


def order(plan):
    return ["+".join(step["elements"]) for step in plan["steps"]]


def walk(cli, *flags):
    """Apply every step, checking that each is the planned one, passes the rules and can be undone."""
    flags = flags or ("--to", "next.toml")
    for step in succeed(cli, "plan", *flags)["steps"]:
        before = cli.file.read_bytes()
        applied = succeed(cli, "plan", *flags, "--apply")["applied"]
        assert sorted(applied["diff"]["elements"]) == sorted(step["elements"])
        succeed(cli, "solve", "--check")
        after = cli.file.read_bytes()
        cli("rollback", applied["rollback_point"])
        assert cli.file.read_bytes() == before
        cli.file.write_bytes(after)
    assert succeed(cli, "plan", *flags)["steps"] == []


@pytest.mark.parametrize("target_is_solved", [False, True])
def test_a100_from_535_to_580_moves_the_driver_before_torch(cli, target_is_solved):
    before = solved(cli, top()).read_bytes()
    solved(cli, TARGET, "next.toml") if target_is_solved else cli.write(TARGET, "next.toml")
    plan = succeed(cli, "plan", "--to", "next.toml")
    assert order(plan) == ["driver", "image", "torch"]
    assert [step["diff"]["elements"] for step in plan["steps"]] == [["driver"], ["image"], ["torch"]]
    assert plan["steps"][2]["rollback_point"] == "before-torch-2.11.0-cu130"
    assert "envlock build" not in plan["steps"][0]["validate"]
    assert cli.file.read_bytes() == before and not (cli.folder / ".envlock" / "points").exists()
    walk(cli)
    assert cli.file.read_text().startswith(TARGET)


def test_with_a_v100_pool_too_it_cannot_be_done(cli):
    old = top(a100="A100@535", legacy="V100@535")
    ran = planned(cli, old, top("2.11.0+cu130", a100="A100@580", legacy="V100@580"))
    assert (ran.code, ran.json["verdict"], ran.json["steps"]) == (1, "fails", [])
    before = cli.file.read_bytes()
    text = cli("plan", "--to", "next.toml", "--apply").out
    assert "cannot be done" in text and "V100 is sm_70" in text and "cu130" in text and "fix: " in text
    assert cli.file.read_bytes() == before


def test_a_target_that_drops_the_v100_pool_retires_it_before_torch_moves(cli):
    ran = planned(cli, top(legacy="V100@535", a100="A100@535"), TARGET)
    steps = order(ran.json)
    assert steps.index("gpu") < steps.index("torch") and ran.codes() == ["plan-pool-lost"]
    walk(cli)


def test_going_back_moves_the_driver_last(cli):
    assert order(planned(cli, TARGET, top()).json) == ["image", "torch", "driver"]
    walk(cli)


def test_a_driver_that_the_present_base_refuses_waits_for_the_image(cli):
    old = top("2.8.0+cu128", a100="A100@550")
    new = top("2.8.0+cu128", rest='[image]\ncuda = "12.4"', a100="A100@555")
    assert order(planned(cli, old, new).json) == ["image", "driver"]


def test_python_stops_at_a_version_that_both_releases_have(cli):
    old = top("2.1.2+cu121", python="3.9", a100="A100@580")
    plan = planned(cli, old, top("2.11.0+cu128", python="3.13", a100="A100@580")).json
    assert [name for name in order(plan) if name != "image"] == ["python", "torch", "python"]
    assert sum(step["stopover"] for step in plan["steps"]) == 1
    walk(cli)


def test_replacing_v100_by_b200_goes_through_a_torch_that_runs_on_both(cli):
    plan = planned(cli, top(main="V100@570"), top("2.11.0+cu130", main="B200@580")).json
    assert [name for name in order(plan) if name in ("torch", "gpu")] == ["torch", "gpu", "torch"]
    walk(cli)


def test_elements_that_can_only_move_together_say_why(cli):
    cli.write("", "ops/setup.py")
    build = '[build]\nextensions = ["./ops"]'
    plan = planned(cli, top(rest=build), top("2.11.0+cu130", rest=build, a100="A100@580")).json
    assert order(plan) == ["driver", "image+torch"]
    reasons = plan["steps"][1]["why_together"]
    assert len(reasons) == 2 and all("extensions are compiled" in reason for reason in reasons)
    assert "can only move together" in cli("plan", "--to", "next.toml").out
    walk(cli)


def test_adding_h100_gives_the_migrations_four_parts(cli):
    plan = planned(cli, top(), top(a100="A100@535.104.05", h100="H100@550")).json
    assert order(plan) == ["gpu"]
    (migration,) = plan["migrations"]
    assert (migration["gpu"], migration["generation"]) == ("H100", "Hopper")
    for part, words in {
        "build_flags": 'TORCH_CUDA_ARCH_LIST="8.0;9.0+PTX" (it was "8.0+PTX")',
        "libraries": "has machine code for sm_90",
        "precision_defaults": "fp8",
        "measure_again": "--baseline",
    }.items():
        assert words in "\n".join(migration[part])
        assert part.replace("_", " ") in cli("plan", "--to", "next.toml").out
    walk(cli)


def test_a_pinned_arch_list_grows_before_the_gpu_arrives(cli):
    old = top(rest='[build]\narch_list = "8.0"')
    new = top(rest='[build]\narch_list = "8.0;9.0"', a100="A100@535.104.05", h100="H100@550")
    assert order(planned(cli, old, new).json) == ["arch", "gpu"]
    walk(cli)


def test_a_capability_that_only_the_target_requires_binds_no_earlier_step(cli):
    planned(
        cli, top(main="A100@535"), top("2.11.0+cu130", '[policy]\ncapabilities = ["fp8"]', main="H100@580")
    )
    walk(cli)
    assert Project(cli.file).spec.policy.capabilities == ("fp8",)


def test_latest_goes_as_far_as_the_file_and_the_drivers_allow(cli):
    edit(solved(cli, top()), "2.6.0+cu124", ">=2.6")
    succeed(cli, "solve", "--stack-only")
    ran = cli("plan", "--latest", "--json")
    assert order(ran.json) == ["image", "torch"] and "plan-held-back" in ran.codes()
    walk(cli, "--latest")
    assert open_locked(cli.file).lock.torch_build.label == "2.14.1+cu126"
    assert 'version = ">=2.6"' in cli.file.read_text()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + top(rest='[promote]\nworkload = "true"  # ours').replace("\n", "\r\n"),
        'pools = [{ gpus = "A100", driver = 535 }]  # inline\n'
        'torch = { version = "2.6.0", suffix = "cu124" }\n',
        '[pools]  # one\nGPUs = "A100"\nDriver = "R535"\n[torch]\nVersion = "2.6.0"\n',
        'torch.version = "2.6.0"  # dotted\n'
        '[[pools]]\ngpus = ["V100"]\n[[pools]]\ngpus = ["A100"]\ndriver = 535\n',
    ],
    ids=["BOM and CRLF", "inline tables", "one table and capitals", "dotted keys and unnamed pools"],
)
def test_steps_edit_files_as_people_type_them(cli, text):
    cli.file.write_bytes(text.encode())
    succeed(cli, "solve", "--stack-only")
    cli.write(top("2.11.0+cu130", a100="A100@580", h100="H100@580"), "next.toml")
    walk(cli)
    result = cli.file.read_bytes().decode()
    assert text.split("#")[-1].split()[0] in result and result[0] == text[0]
    assert (result.count("\r\n") == result.count("\n")) == ("\r\n" in text)


@pytest.mark.parametrize("target_is_solved", [False, True])
def test_steps_lock_real_packages_and_end_at_the_target(cli, index, target_is_solved):
    packages = ["torchvision", "transformers<5"]
    solved(cli, top(rest=PYPI, packages=packages), flag="--no-registry")
    publish_newer(index)
    new = top("2.11.0+cu130", PYPI, ["torchvision", "transformers>=5"], a100="A100@580")
    solved(cli, new, "next.toml", "--no-registry") if target_is_solved else cli.write(new, "next.toml")

    index.requests.clear()
    steps = order(succeed(cli, "plan", "--to", "next.toml"))
    assert (steps, index.requests) == (["driver", "image", "torch", "transformers"], [])
    walk(cli, "--to", "next.toml", "--no-registry")
    lock = open_locked(cli.file).full_lock
    assert (lock.packages["torchvision"].version, lock.packages["tokenizers"].version) == ("0.26.0", "0.22.0")
    assert lock.packages["numpy"].version == ("2.1.0" if target_is_solved else "2.0.0")
    if target_is_solved:
        assert lock == open_locked(cli.folder / "next.toml").lock


def test_a_package_that_pins_torch_is_taken_along(cli, index):
    for version, torch in (("1", "2.6.0"), ("2", "2.11.0")):
        make_wheel(index.pypi, "plugin", version, requires=[f"torch=={torch}"])
    image = f'{PYPI}\n[image]\ncuda = "12.4"'
    solved(cli, top(rest=image, packages=["plugin==1"], a100="A100@580"), flag="--no-registry")
    cli.write(top("2.11.0", image, ["plugin==2"], a100="A100@580"), "next.toml")
    ran = cli("plan", "--to", "next.toml", "--apply", "--no-registry", "--json")
    assert (ran.code, ran.json["applied"]["diff"]["elements"]) == (0, ["torch", "plugin"])


def test_a_plan_needs_one_target_and_a_fresh_lock(cli):
    solved(cli, top())
    assert [
        cli("plan", *flags).code for flags in ([], ["--to", "absent.toml"], ["--to", "x", "--latest"])
    ] == [2] * 3
    edit(cli.file, "2.6.0+cu124", "2.7.1")
    assert cli("plan", "--latest", "--json").codes() == ["lock-stale"]
