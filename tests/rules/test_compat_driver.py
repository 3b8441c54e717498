"""The base's compat driver: a plain image holds it, and an image that envlock builds only under "forward"."""

import shlex

import pytest

from envlock.lockfile.disk import read_document

BASE = "nvidia/cuda:13.0.2-base-ubuntu24.04"
CODE = "forward-compat-unsupported"


def check(cli, flags):
    return cli("check", "--json", *shlex.split(flags))


def solve(cli, driver, base, policy):
    cli.file.write_text(
        f'[[pools]]\ngpus = ["RTX 4090"]\ndriver = "{driver}"\n'
        f'[image]\nbase = "{base}"\n[policy]\ncompat = "{policy}"\n'
    )
    return cli("solve", "--stack-only", "--no-registry", "--json")


@pytest.mark.parametrize(
    "flags",
    [
        f"--gpu 'RTX 4090' --driver 580.65.06 --image {BASE}",
        f"--gpu 'RTX 4090' --driver 580.65.06 --image {BASE} --compat minor",
        f"--gpu 'RTX 4090' --driver 580 --image {BASE}",
        "--gpu 'RTX 4090' --driver 575.51.03 --cuda 12.9.1",
        # The catalog does not know which driver this release came with.
        "--gpu 'RTX 4090' --driver 580.95.05 --cuda 13.0.3",
    ],
)
def test_a_later_release_of_the_hosts_own_branch_is_not_called_working_on_geforce(cli, flags):
    ran = check(cli, flags)
    assert (ran.json["verdict"], ran.codes("warning")) == ("unknown", [CODE])


@pytest.mark.parametrize(
    "flags",
    [
        f"--gpu 'RTX 4090' --driver 580.95.05 --image {BASE}",
        f"--gpu 'RTX 4090' --driver 580.105.08 --image {BASE}",
        f"--gpu 'RTX 4090' --driver 590.44.01 --image {BASE}",
        f"--gpu H100 --driver 580.65.06 --image {BASE}",
        # A compat driver with no ELF note is compared by its branch alone.
        "--gpu 'RTX 4090' --driver 550.54.14 --cuda 12.4.1",
    ],
)
def test_a_compat_driver_that_is_not_loaded_or_that_serves_the_gpu_is_no_fault(cli, flags):
    assert check(cli, flags).json["verdict"] == "works"


@pytest.mark.parametrize("policy", ["minor", "forward"])
def test_a_plain_image_loads_its_compat_driver_whatever_the_policy(cli, policy):
    assert CODE in check(cli, f"--gpu 'RTX 4090' --driver 535 --cuda 12.4 --compat {policy}").codes("error")


@pytest.mark.parametrize(
    ("driver", "base"), [("535.183.01", "nvidia/cuda:12.4.1-base-ubuntu22.04"), ("580.65.06", BASE)]
)
def test_a_build_holds_the_compat_driver_only_under_the_forward_policy(cli, driver, base):
    assert solve(cli, driver, base, "minor").code == 0
    assert read_document(cli.file).lock.base_facts.image == base
    assert cli("check", "--json").json["verdict"] == "works"

    ran = solve(cli, driver, base, "forward")
    assert ran.code != 0
    assert "error 804" in ran.out
