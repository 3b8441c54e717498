"""`[run]` and its flags, the caches, and the servers that need no flag."""

import os
from pathlib import Path

import pytest

from envlock.model.spec.run import Port
from envlock.project import Project
from envlock.project.judging import open_locked
from envlock.workflows.run.servers import as_reachable

CACHE = "/run/envlock/cache"


def options(cli, *flags):
    ran = cli("run", "--print", "--json", *flags)
    assert ran.code == 0, ran.out
    return ran.json["command"]


def mounts(words):
    fields = (word.split(",") for word in words if word.startswith("--mount="))
    return {each[2].removeprefix("target="): each[1].removeprefix("source=") for each in fields}


def test_flags_add_to_the_file_and_win_over_it(cli, built, monkeypatch):
    built()
    lock_id = open_locked(cli.file).lock_id
    built("""
        run.mounts = ["$DISK/sets:/data:ro", "~/out:/out", "./a:/a", "weights:/weights"]
        run.env = ["A=file", "B=file"]
        run.ports = ["8000", "6006", "0.0.0.0:80:8080/udp"]""")
    monkeypatch.setenv("DISK", "/disk")
    monkeypatch.setenv("HOME", "/home/someone")

    words = options(cli, "-v", "/other:/out", "-e", "B=flag", "-p", "9000:8000")

    assert open_locked(cli.file).lock_id == lock_id
    assert {
        "--mount=type=bind,source=/disk/sets,target=/data,readonly",
        "--mount=type=bind,source=/other,target=/out",
        f"--mount=type=bind,source={cli.folder}/a,target=/a",
        "--mount=type=volume,source=weights,target=/weights",
        "--env=A=file",
        "--env=B=flag",
    } <= set(words)
    assert [word.removeprefix("--publish=") for word in words if word.startswith("--publish=")] == [
        "127.0.0.1:6006:6006",
        "0.0.0.0:80:8080/udp",
        "127.0.0.1:9000:8000",
    ]
    assert mounts(options(cli))["/out"] == "/home/someone/out"


def test_a_secret_is_in_no_output_or_command_line(cli, standin, built, monkeypatch):
    built('run.env = ["BY_NAME", "UNSET_HERE", "IN_A_FILE=overridden"]')
    monkeypatch.setenv("BY_NAME", "s3cr3t-1")
    file = cli.write("# a comment\nIN_A_FILE=s3cr3t-2\n", "job.env")
    flags = ("--verbose", "--env-file", "job.env", "-e", "HF_TOKEN=s3cr3t-3")

    said = [cli("run", *flags, *more, "--", "train") for more in (["--print"], ["--json"], [])]

    assert "s3cr3t" not in repr([said, standin.runs])
    assert {"--env=BY_NAME", "--env=HF_TOKEN", f"--env-file={file}"} <= set(standin.runs[-1])
    assert "--env=IN_A_FILE=overridden" not in standin.runs[-1]
    assert (standin.environment["BY_NAME"], standin.environment["HF_TOKEN"]) == ("s3cr3t-1", "s3cr3t-3")
    assert "UNSET_HERE is not set here" in said[-1].err


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("-v /data", "is not a mount"),
        ("-v /data:data", "cannot be a mount's target"),
        ("-v /data:/data:shared", "'shared' is not supported"),
        ("-v $UNSET_HERE/x:/data", "needs $UNSET_HERE"),
        ("-v ./absent:/data:ro", "there is no"),
        ("-p 70000", "is not a port"),
        ("-e 1A=s3cr3t", "a variable's name"),
        ("--env-file bad.env", "bad.env:2"),
        ("--env-file absent.env", "absent.env"),
        ("--gpus first", "is not a list of GPUs"),
        ("--gpus 0 --no-gpu", "contradicts --no-gpu"),
        ("--nodes 2", "needs a cluster"),
        ("--on slurm", "a job needs a command"),
        ("--on slurm --gpus 0 -- train", "--gpus-per-node"),
        ("--on slurm --nodes 0 -- train", "1 or more"),
        ("--on slurm --pool h10 -- train", 'did you mean "h100"'),
        ("--on slurm -- train", "an image that its nodes can pull"),
        ("--on slurm --image a:1 -v name:/data -- train", "volumes"),
        ("--on kubernetes --nodes 2 -- train", "needs Slurm"),
    ],
)
def test_bad_input_is_named(cli, built, flags, said):
    built()
    cli.write("A=b\nexport KEY=s3cr3t", "bad.env")

    ran = cli("run", *flags.split())

    assert ran.code == 2
    assert said in ran.err and "s3cr3t" not in ran.err


def test_a_missing_output_folder_is_made(cli, built):
    built()

    assert cli("run", "-v", "./runs/1:/out", "--", "train").code == 0
    assert (cli.folder / "runs" / "1").is_dir()


def test_a_childs_relative_mounts_start_at_its_parent(cli):
    cli.write('pools = [{ gpus = ["H100"] }]\nrun.mounts = ["./data:/data:ro", "name:/a", "~/b:/b"]')
    child = cli.write('extends = "../env.lock.toml"', "dev/env.lock.toml")

    assert Project(child).spec.run.mounts == ("./../data:/data:ro", "name:/a", "~/b:/b")


@pytest.mark.parametrize(
    ("route", "expected"),
    [
        ("gpus", {'--gpus="device=0,2"'}),
        ("runtime", {"--env=NVIDIA_VISIBLE_DEVICES=0,2"}),
        ("cdi", {"--device=nvidia.com/gpu=0", "--device=nvidia.com/gpu=2"}),
        ("devices", {"--env=CUDA_VISIBLE_DEVICES=0,2", "--env=CUDA_DEVICE_ORDER=PCI_BUS_ID"}),
    ],
)
def test_chosen_gpus_reach_every_route_and_torchrun(cli, built, monkeypatch, route, expected):
    built()
    monkeypatch.setenv("ENVLOCK_GPU_ACCESS", route)
    monkeypatch.setenv("ENVLOCK_DRIVER_DIR", str(cli.write("", "driver/libcuda.so.1").parent))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")

    words = options(cli, "--gpus", "0,2")

    assert {*expected, "--env=PET_NPROC_PER_NODE=gpu"} <= set(words)
    assert "--env=CUDA_VISIBLE_DEVICES" not in words


def test_the_hosts_caches_are_used_where_they_exist_but_not_its_token(cli, built):
    built()
    hugging_face, triton = (Path(os.environ[name]) for name in ("HF_HOME", "TRITON_CACHE_DIR"))
    (hugging_face / "hub").mkdir(parents=True)
    triton.mkdir()
    own = Path(os.environ["ENVLOCK_CACHE_DIR"], "run")

    words = options(cli, "--no-gpu")

    sources = {target.removeprefix(f"{CACHE}/"): Path(source) for target, source in mounts(words).items()}
    assert sources["hub"] == hugging_face / "hub"
    assert (sources["huggingface"], sources["torch"]) == (own / "huggingface", own / "torch")
    assert (sources["triton"].parent, sources["inductor"].parent) == (triton, own / "inductor")
    assert all(source.is_dir() for source in sources.values())
    assert f"--env=HF_HUB_CACHE={CACHE}/hub" in words
    assert "--env=PET_NPROC_PER_NODE=gpu" not in words


@pytest.mark.parametrize(
    "flags", [("-e", "HF_HOME=/data/hf"), ("-v", "/hf:/home/envlock/.cache/huggingface")]
)
def test_a_cache_that_the_user_has_placed_is_left_alone(cli, built, flags):
    built()

    words = options(cli, *flags)

    assert {target for target in mounts(words) if target.startswith(CACHE)} == {
        f"{CACHE}/{name}" for name in ("torch", "triton", "inductor")
    }


@pytest.mark.parametrize(
    ("command", "added", "published"),
    [
        ("jupyter lab", "--no-browser --allow-root --ip=0.0.0.0", "8888"),
        ("python -m jupyterlab --port 9000 --ip=::", "--no-browser --allow-root", "9000"),
        ("jupyter notebook a.ipynb --no-browser", "--allow-root --ip=0.0.0.0", "8888"),
        ("tensorboard --logdir runs --port=7007", "--host=0.0.0.0", "7007"),
        ("/opt/venv/bin/tensorboard --bind_all", "", "6006"),
        ("jupyter lab build", "", None),
        ("jupyter nbconvert a.ipynb", "", None),
        ("python train.py --port 1", "", None),
    ],
)
def test_a_known_server_is_made_reachable_from_this_machine_alone(command, added, published):
    words, ports = as_reachable(command.split(), [], own_network=True)

    assert words == [*command.split(), *added.split()]
    assert ports == ([Port("127.0.0.1", published, published)] if published else [])


def test_on_the_hosts_network_a_server_stays_on_localhost(cli, built):
    built()

    words = options(cli, "--network=host", "--", "jupyter", "lab")

    assert "--ip=0.0.0.0" not in words
    assert not any(word.startswith("--publish") for word in words)
