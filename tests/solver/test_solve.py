"""`solve --stack-only`, as a user sees it."""

import tomllib

import pytest


def pools(*specs):
    """Each as `name GPU[,GPU] [driver]`."""
    text = ""
    for spec in specs:
        name, gpus, *driver = spec.split()
        text += f'[[pools]]\nname = "{name}"\ngpus = {gpus.split(",")}\n'
        text += f'driver = "{driver[0]}"\n\n' if driver else "\n"
    return text


def solve(cli, text=None, *flags):
    if text:
        cli.write(text)
    ran = cli("solve", "--stack-only", *flags)
    assert ran.code == 0, ran.out + ran.err
    return tomllib.loads(cli.file.read_text())["lock"]


def edit(cli, old, new):
    assert old in cli.file.read_text()
    cli.file.write_text(cli.file.read_text().replace(old, new, 1))


def label(lock):
    return f"{lock['torch']}+{lock['suffix']}"


@pytest.mark.parametrize(
    ("fleet", "torch", "base", "floor", "archs"),
    [
        (["a V100 550", "b H100 550"], "2.14.1+cu126", "12.6.3-base-ubuntu24.04", "525.60.13", "7.0;9.0+PTX"),
        (
            ["a V100 570", "b B200 570"],
            "2.10.0+cu128",
            "12.8.1-base-ubuntu24.04",
            "525.60.13",
            "7.0;10.0+PTX",
        ),
        (["a A100 470"], "2.7.1+cu118", "11.8.0-base-ubuntu22.04", "450.80.02", "8.0+PTX"),
        (["a RTX4090 535"], "2.14.1+cu126", "12.4.1-base-ubuntu22.04", "525.60.13", "8.9+PTX"),
        (["a K80 470"], "2.7.1+cu118", "11.8.0-base-ubuntu22.04", "450.80.02", "3.7+PTX"),
        (["a H100"], "2.16.0+cu132", "13.2.1-base-ubuntu24.04", "580.65.06", "9.0+PTX"),
    ],
)
def test_known_fleets(cli, fleet, torch, base, floor, archs):
    lock = solve(cli, pools(*fleet))
    assert (label(lock), lock["base_image"]) == (torch, f"nvidia/cuda:{base}")
    assert (lock["driver_floor"], lock["arch_list"]) == (floor, archs)


@pytest.mark.parametrize(
    ("pool", "more", "expected"),
    [
        ("a A100 570", '[torch]\nversion = "2.8.0"', {"suffix": "cu128"}),
        ("a A100 560", '[torch]\nversion = "2.8.0"', {"suffix": "cu126"}),
        ("a A100 535", '[torch]\nversion = "2.8.0"', {"suffix": "cu128"}),
        ("a A100 550", '[torch]\nsource = "pypi"', {"torch": "2.10.0", "suffix": "cu128"}),
        ("a A100 550", '[policy]\ncompat = "strict"', {"suffix": "cu118", "driver_floor": "520.61.05"}),
        ("a A100 535", '[policy]\ncompat = "forward"', {"suffix": "cu132", "driver_floor": "535"}),
        ("a A100 580", '[python]\nversion = "3.9"', {"torch": "2.8.0"}),
        ("a A100 580", '[torch]\nversion = "~=2.1.0"', {"torch": "2.1.2", "python": "3.11"}),
        ("a A100 580", '[torch]\nversion = "2.10.0+cu129"', {"suffix": "cu129"}),
        ("a H100 580", '[image]\ncuda = "12.6"', {"torch": "2.14.1", "suffix": "cu126"}),
        (
            "a H100 580",
            "[image]\ncudnn = true",
            {"base_image": "nvidia/cuda:13.2.1-cudnn-runtime-ubuntu24.04"},
        ),
        ("a GH200 580", "", {"platform": "linux/arm64", "suffix": "cu132"}),
        ("a A100,L4 580", '[build]\narch_policy = "fleet"', {"arch_list": "8.0;8.9"}),
        ("a A100,L4 580", '[build]\narch_policy = "single"', {"arch_list": "8.0"}),
        ("a A100 580", '[build]\narch_list = "ampere, sm_90"', {"arch_list": "8.0;8.6+PTX;9.0"}),
    ],
)
def test_wishes(cli, pool, more, expected):
    lock = solve(cli, pools(pool) + more)
    assert {key: lock.get(key) for key in expected} == expected


def test_an_environment_with_no_torch_gets_a_base_that_knows_its_gpu(cli):
    lock = solve(cli, "torch = false\n" + pools("a V100 580"))
    assert "torch" not in lock
    assert lock["base_image"].startswith("nvidia/cuda:12.9")


def test_a_pool_that_depends_on_ptx_gets_an_nvcc_no_newer_than_its_driver(cli):
    lock = solve(cli, pools("a H100 550") + '[build]\nextensions = ["./ops"]\narch_list = "8.0+PTX"')
    assert lock["builder"]["image"] == "nvidia/cuda:12.4.1-devel-ubuntu22.04"
    assert "-base-" in lock["base_image"]


def test_it_says_what_it_chose_and_why_nothing_newer(cli):
    cli.write(pools("old V100 550", "new H100 550"))
    out = cli("solve", "--stack-only").out
    assert "torch         2.14.1+cu126, from PyTorch's index" in out
    assert 'and later do not support the V100 in the pool "old"' in out


def test_a_conflict_names_its_constraints_and_the_split(cli):
    before = cli.write(
        "format = 1\n\n" + pools("legacy P100 580", "new B200 580", "other A100 580")
    ).read_bytes()
    ran = cli("solve", "--stack-only")
    assert (ran.code, cli.file.read_bytes()) == (1, before)
    assert ran.out.splitlines()[:4] == [
        "error: no torch build runs on both pools",
        "  legacy (env.lock.toml:5)  P100 is sm_60, and no build after cu126 has code for it",
        "  new    (env.lock.toml:10) B200 is sm_100, which needs cu128 or later",
        "fix: use two images: legacy and other get torch 2.14.1+cu126; new gets 2.16.0+cu132",
    ]

    # The second file that it shows solves, once its pool has left the first.
    cli.write("\n".join(ran.out.splitlines()[5:]), "second.lock.toml")
    cli.write(pools("legacy P100 580", "other A100 580"))
    assert cli("solve", "--stack-only").code == 0
    second = cli("solve", "--stack-only", "--json", "-f", "second.lock.toml").json["lock"]
    assert (second["torch"], second["suffix"]) == ("2.16.0", "cu132")


@pytest.mark.parametrize(
    ("pool", "more", "code", "words"),
    [
        ("a MI300X", "", "not-nvidia", "MI300X is made by AMD"),
        ("a V100 590", "", "driver-too-new", "fix: move pool a to driver 580"),
        (
            "a H100 580",
            '[build]\narch_list = "8.0"',
            "extension-arch-not-covered",
            'build.arch_list = "9.0+PTX"',
        ),
        ("a A100 535", '[torch]\nversion = "2.11.0+cu130"', "driver-too-old", "pin torch to 2.11.0+cu129"),
        ("a RTX4090 535", '[image]\ncuda = "12.8"', "container-requirement", 'image.cuda = "12.4"'),
        ("a P100,B200", "", "gpu-dropped", "a's P100 gets torch 2.14.1+cu126, a's B200 gets"),
        ("a A100", '[torch]\nversion = "2.6.0+cu121"', "no-solution", "pin torch to 2.6.0+cu124"),
    ],
)
def test_refusals(cli, pool, more, code, words):
    cli.write(pools(pool) + more)
    assert words in cli("solve", "--stack-only").out
    ran = cli("solve", "--stack-only", "--json")
    assert (ran.code, ran.json["verdict"]) == (1, "fails")
    assert code in ran.codes("error")


def test_a_pinned_torch_that_the_catalog_lacks_cannot_be_told_offline(cli):
    cli.write(pools("a A100") + '[torch]\nversion = "7.7.7"')
    assert cli("solve", "--stack-only").code == 4


def test_what_is_locked_stays_until_it_is_freed_one_element_at_a_time(cli):
    first = solve(cli, pools("a A100 535"))
    edit(cli, 'driver = "535"', 'driver = "580"')
    assert cli("solve", "--check").code == cli("check").code == 1
    assert label(solve(cli)) == label(first)
    assert "is locked; `envlock solve --upgrade torch`" in cli("why", "torch").out
    assert cli("solve", "--check").code == cli("check").code == 0

    moved = solve(cli, None, "--upgrade", "torch")
    assert (label(moved), moved["base_image"]) == ("2.16.0+cu132", first["base_image"])
    assert cli("solve", "--check", "--strict").code == 1
    assert solve(cli, None, "--upgrade", "image")["base_image"].startswith("nvidia/cuda:13.2")
    assert solve(cli, None, "--upgrade", "python")["python"] == "3.15"
    assert cli("solve", "--stack-only", "--upgrade", "troch").code == 2


def test_only_what_no_longer_fits_gives_way(cli):
    first = solve(cli, pools("a A100 535"))
    edit(cli, "['A100']", "['A100', 'RTX 4090']")
    second = solve(cli)
    assert label(second) == label(first)
    assert second["base_image"].startswith("nvidia/cuda:12.4")


def test_dry_run_and_strict_write_nothing(cli):
    before = cli.write(pools("a A100 535") + '[policy]\ncompat = "forward"').read_bytes()
    assert cli("solve", "--stack-only", "--dry-run").code == 0
    assert cli("solve", "--stack-only", "--strict").code == 1
    assert cli.file.read_bytes() == before


def test_a_teams_own_facts_overlay_the_catalog(cli):
    cli.write("name,compute_capability\nHouse Card 9,8.0\n", ".envlock/catalog/gpus.csv")
    assert solve(cli, '[[pools]]\ngpus = ["House Card 9"]\n')["arch_list"] == "8.0+PTX"
    cli.write("name,compute_capability\nHouse Card 9,eight\n", ".envlock/catalog/gpus.csv")
    ran = cli("solve", "--stack-only")
    assert ran.code == 2
    assert "gpus.csv" in ran.err
