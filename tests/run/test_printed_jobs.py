"""Jobs for the runtimes that cannot run here, and the refusal to send older code to a cluster."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from envlock.image.build.records import BuiltImage, save_build
from envlock.project.judging import open_locked
from envlock.workflows.own_files import hash_own_files

DIGEST = "sha256:" + "a" * 64


@pytest.fixture
def pushed(cli, built):
    def push(slurm, keys=""):
        built(keys)
        text = cli.file.read_text().replace(
            'driver = "580" }', f'driver = "580", slurm = {{ {slurm} }} }}', 1
        )
        cli.file.write_text(text)
        project = open_locked(cli.file)
        name = "registry.example.com/trainer:v1"
        image = BuiltImage(name, "sha256:1", f"{name}@{DIGEST}", hash_own_files(project))
        save_build(project.state_dir, project.lock_id, image)

    return push


def srun_words(cli, *flags):
    ran = cli("run", "--on=slurm", "--print", *flags, "--", "train", "$A b")
    assert ran.code == 0, ran.err
    return shlex.split(ran.out[ran.out.index("srun") :].replace(" \\\n  ", " "))


def test_pyxis_gets_the_digest_the_mounts_and_the_pools_type_of_gpu(cli, pushed):
    pushed('runtime = "pyxis", gres = "gpu:h100:1"')

    words = srun_words(cli, "--nodes=2", "--gpus-per-node=8", "-v", "/data:/data:ro", "-e", "HF_TOKEN=s3cr3t")

    assert {
        *("--nodes=2", "--ntasks=2", "--gres=gpu:h100:8", "--container-workdir=/workspace"),
        *(f"--container-image=registry.example.com#trainer:{DIGEST}", "--container-env=HF_TOKEN"),
    } <= set(words)
    (mounts,) = (word.partition("=")[2].split(",") for word in words if word.startswith("--container-mounts"))
    assert {"/data:/data:ro", f"{cli.folder}:/workspace:rw"} <= set(mounts)
    assert words[-2:] == ["train", "$A b"] and "s3cr3t" not in repr(words)


def on_a_node(words, runtime, folder):
    """Run a job's task as Slurm would. Returns the arguments and variables with which the runtime started."""
    program = folder / runtime
    program.write_text(f"""#!{sys.executable} -IS
import json, os, sys
if sys.argv[1] in ("exec", "run"):
    print(json.dumps([sys.argv[1:], dict(os.environ)]))
""")
    program.chmod(0o755)
    (folder / "scontrol").symlink_to("/bin/false")
    slurm = {
        "STEP_NODELIST": "gpu[07-08]",
        "STEP_NUM_NODES": "2",
        "NODEID": "1",
        "JOB_ID": "42",
        "STEP_GPUS": "2,3",
    }
    env = {f"SLURM_{name}": value for name, value in slurm.items()}
    env |= {"PATH": f"{folder}:{os.environ['PATH']}", "HF_TOKEN": "s3 $cr3t"}
    return json.loads(subprocess.check_output(words[words.index("/bin/sh") :], env=env))


def test_apptainer_gets_the_rendezvous_and_a_secret_through_its_variables(cli, pushed, tmp_path_factory):
    pushed('runtime = "apptainer"')
    words = srun_words(cli, "-e", "HF_TOKEN=s3cr3t")

    arguments, env = on_a_node(words, "apptainer", tmp_path_factory.mktemp("node"))

    assert arguments[:5] == ["exec", "--cleanenv", "--nv", "--pwd", "/workspace"]
    assert f"{cli.folder}:/workspace:rw" in arguments[6].split(",")
    assert arguments[7:9] == [f"docker://registry.example.com/trainer@{DIGEST}", "env"]
    passed = [env[f"APPTAINERENV_{name}"] for name in ("HF_TOKEN", "PET_MASTER_ADDR", "PET_NODE_RANK")]
    assert passed == ["s3 $cr3t", "gpu07", "1"]


@pytest.mark.parametrize(
    ("runtime", "expected"),
    [("docker", {'"device=2,3"'}), ("podman", {"nvidia.com/gpu=2", "nvidia.com/gpu=3"})],
)
def test_an_engine_on_a_node_gets_only_the_gpus_of_the_job(cli, pushed, tmp_path_factory, runtime, expected):
    pushed(f'runtime = "{runtime}"')

    arguments, _ = on_a_node(srun_words(cli), runtime, tmp_path_factory.mktemp("node"))

    assert expected <= set(arguments)


def test_edited_code_goes_to_slurm_by_its_mount_and_is_refused_for_kubernetes(cli, pushed):
    cli.write("old", "src/train.py")
    pushed('runtime = "docker"', 'image.copy = [{ from = "src", to = "/app" }]')
    assert cli("run", "--on=kubernetes", "--print", "--", "train").code == 0

    cli.write("new", "src/train.py")
    refused = cli("run", "--on=kubernetes", "--print", "--", "train")

    assert refused.code == 1
    assert "the pushed image does not have the files that are now in src" in refused.out + refused.err
    assert f"--mount={cli.folder}/src:/app:rw" in srun_words(cli)
