"""`validate` and `run` on a real Slurm on loopback, whose nodes run the image with Docker."""

import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from envlock.history.records import load_records
from tests.support.cli import lacking
from tests.support.tools import TOOLS, free_port, need_tool, serving

pytestmark = pytest.mark.engine

CONFIG = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/none
CredType=cred/none
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=DEFAULT CPUs=1 Gres=gpu:1
NodeName=h1 NodeHostname=localhost Port={ports[1]} Features=hopper,nvlink
NodeName=a1 NodeHostname=localhost Port={ports[2]} Features=ampere
NodeName=h2 NodeHostname=localhost Port={ports[3]} Features=hopper State=DOWN
PartitionName=main Nodes=h1,h2,a1 Default=YES
PartitionName=closed Nodes=a1 State=DOWN
"""
# The daemons listen on the address of their host's name, so they get a name that is loopback's.
AS_LOCALHOST = ("unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "sh")


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.split()


@pytest.fixture(scope="module")
def slurm(engine):
    controller, daemon, _ = map(need_tool, ("slurmctld", "slurmd", "srun"))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        ports = [free_port() for _ in range(4)]
        (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, ports=ports))
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\n")
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SLURM_CONF", str(folder / "slurm.conf"))
        up = lambda: "UP" in ask("scontrol", "ping")  # noqa: E731
        stack.enter_context(serving([*AS_LOCALHOST, controller, "-D"], folder / "slurmctld.log", up))
        for node in ("h1", "a1"):
            (folder / node).mkdir()
            idle = lambda node=node: "idle" in ask("sinfo", "-h", "-n", node, "-o", "%T")  # noqa: E731
            stack.enter_context(
                serving([*AS_LOCALHOST, daemon, "-D", "-N", node], folder / f"{node}.log", idle)
            )
        yield


@pytest.fixture
def project(without_torch):
    without_torch.add_to_pool("hopper", 'slurm = { constraint = "hopper", runtime = "docker" }')
    without_torch.add_to_pool("ampere", 'slurm = { partition = "main", nodes = "a[1]", runtime = "docker" }')
    return without_torch


def nothing_is_left(engine):
    return not ask("squeue", "--noheader", "--states=pending,running") and not engine.containers()


def test_a_host_of_each_pool(cli, engine, slurm, project):
    ran = cli("validate", "--on", "slurm", "--no-gpu", "--json")

    assert ran.code == 0, ran.out
    seen = [(r["pool"], r["host"], r["partial"], r["image_id"]) for r in ran.json["records"]]
    assert seen == [("hopper", "h1", True, project.build["id"]), ("ampere", "a1", True, project.build["id"])]
    assert nothing_is_left(engine)


def test_all_hosts_feed_promote_and_drift(cli, engine, slurm, project, driver):
    project.add('[promote]\nworkload = "cat result.txt"\nrepeats = 3')
    cli.write("loss=0.25", "result.txt")

    ran = cli("validate", "--on=slurm", "--all", "--pool=hopper", "--workload", "--driver-dir", driver())

    assert ran.code == 4 and "h2 never answered: Slurm has it as down" in ran.out, ran.out
    (record,) = load_records(cli.folder / ".envlock")
    assert record.passed and (record.host, record.pool, record.access) == ("h1", "hopper", "slurm")
    assert [dict(run.metrics) for run in record.workload.runs] == [{"loss": 0.25}] * 3
    assert cli("promote", "canary").code == 0
    assert cli("drift", ".envlock/snapshots/h1.json").code == 0
    assert cli("drift", ".envlock/snapshots").code == 4


def test_a_job_that_never_starts_and_one_that_never_ends_time_out(cli, engine, slurm, project, driver):
    project.file.write_text(project.file.read_text().replace('partition = "main"', 'partition = "closed"'))

    ran = cli("validate", "--on=slurm", "--timeout=8", "--driver-dir", driver(FAULT="hang"), "--json")

    assert (ran.code, ran.json["unanswered"], ran.json["records"]) == (4, ["h1", "a1"], [])
    assert "still running" in ran.out and "still in the queue" in ran.out
    assert nothing_is_left(engine)


def test_ctrl_c_cancels_the_job(engine, slurm, project, driver, interrupted):
    code, _ = interrupted("--on=slurm", "--pool=hopper", "--driver-dir", driver(FAULT="hang"))

    assert code == 130 and nothing_is_left(engine)


def test_a_refused_job_is_reported_in_slurms_words(cli, slurm, project):
    project.file.write_text(project.file.read_text().replace('constraint = "hopper"', 'partition = "absent"'))

    ran = cli("validate", "--on=slurm", "--pool=hopper")

    assert ran.code == 4 and "Invalid partition" in ran.out


def test_the_printed_spec_is_the_job(cli, slurm, project):
    printed = cli("validate", "--on=slurm", "--pool=hopper", "--no-gpu", "--dry-run").out

    assert not load_records(cli.folder / ".envlock")
    assert "ENVLOCK-REPORT" in subprocess.run(["sh"], input=printed, capture_output=True, text=True).stdout


def test_pyxis_gets_the_image_in_enroots_form(cli, without_torch):
    without_torch.add_to_pool("hopper", 'slurm = { partition = "p", runtime = "pyxis" }')
    name, _, digest = without_torch.build["pushed"].partition("@")

    printed = cli("validate", "--on=slurm", "--pool=hopper", "--dry-run").out

    assert f"--container-image={name.split('/')[0]}#proved:{digest}" in printed and "--gres=gpu:1" in printed


def test_pools_that_cannot_be_told_apart_and_an_unpushed_image_are_bad_input(cli, with_torch):
    unpushed = cli("validate", "--on=slurm", "--dry-run")
    alike = cli("validate", "--on=slurm", "--dry-run", "--image", "/images/proved.sif")

    assert (unpushed.code, alike.code) == (2, 2)
    assert "--push" in unpushed.err and "slurm.partition" in alike.err


@pytest.mark.parametrize(
    "keys", ['slurm.partition = "--wrap=x"', 'slurm.gres = "a b"', 'kubernetes.namespace = "-n"']
)
def test_a_name_cannot_become_an_option(cli, keys):
    cli.write(f'[[pools]]\ngpus = ["H100"]\n{keys}')

    ran = cli("validate", "--on=slurm")

    assert ran.code == 2 and "env.lock.toml:3" in ran.err


ALL_REDUCE = """
import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
print(f"rank {dist.get_rank()} of {dist.get_world_size()} has {int(total)}")
open(f"rank{dist.get_rank()}.txt", "w").write(os.environ["API_TOKEN"])
dist.destroy_process_group()
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture
def two_nodes(without_torch):
    without_torch.add_to_pool("hopper", 'slurm = { nodes = "h1,a1", runtime = "docker" }')
    return "--on=slurm", "--pool=hopper", "--nodes=2", "--no-gpu"


@pytest.mark.pypi
def test_torchrun_on_two_nodes_completes_an_all_reduce(cli, engine, slurm, two_nodes, job):
    site = TOOLS / "torch" / "venv" / "lib" / "python3.11" / "site-packages"
    if not site.exists():
        lacking("torch, from .ci/install.d/torch.sh")
    cli.write(ALL_REDUCE, "train.py")
    real_torch = ("-v", f"{site}:/torch:ro", "-e", "PYTHONPATH=/torch", "-e", "GLOO_SOCKET_IFNAME=lo")
    torchrun = ("python", "-m", "torch.distributed.run", "train.py")
    secret = "s3cr3t $(value) 'x"

    ran = job(*two_nodes, *real_torch, "-e", "API_TOKEN", "--verbose", "--", *torchrun, API_TOKEN=secret)

    assert ran.returncode == 0, ran.stderr[-3000:]
    assert sorted(ran.stdout.splitlines()) == ["rank 0 of 2 has 3", "rank 1 of 2 has 3"]
    assert [(cli.folder / f"rank{rank}.txt").read_text() for rank in (0, 1)] == [secret] * 2
    assert "s3cr3t" not in ran.stderr
    assert nothing_is_left(engine)


def test_a_failing_rank_gives_its_exit_code_and_ends_the_others(engine, slurm, two_nodes, job):
    waits = "[ $PET_NODE_RANK = 0 ] && touch started && exec sleep 600"
    fails = "until [ -e started ]; do sleep 0.1; done; exit 7"

    ran = job(*two_nodes, "--", "sh", "-c", f"{waits}; {fails}")

    assert ran.returncode == 7, ran.stderr
    wait_until(lambda: nothing_is_left(engine))


def test_a_job_that_slurm_kills_outright_leaves_no_container(cli, engine, slurm, project, job):
    flags = ("--on=slurm", "--pool=hopper", "--no-gpu", "--", "sh", "-c", "touch started; exec sleep 600")

    with ThreadPoolExecutor() as background:
        ran = background.submit(job, *flags)
        wait_until((cli.folder / "started").exists)
        (step,) = ask("squeue", "--noheader", "--steps", "--format=%i")
        ask("scancel", "--signal=KILL", step)

    assert ran.result().returncode != 0
    wait_until(lambda: nothing_is_left(engine))


def test_ctrl_c_lets_a_users_job_save_its_work_and_leaves_nothing(cli, engine, slurm, two_nodes, interrupted):
    script = "trap 'touch saved$PET_NODE_RANK; exit' TERM; touch up$PET_NODE_RANK; sleep 600 & wait"

    code, _ = interrupted(
        *two_nodes, "--", "sh", "-c", script, command="run", is_up=lambda: len([*cli.folder.glob("up?")]) == 2
    )

    assert code == 130
    assert nothing_is_left(engine)
    assert sorted(path.name for path in cli.folder.glob("saved?")) == ["saved0", "saved1"]


def test_a_mount_that_the_node_lacks_stops_the_job(slurm, project, job):
    ran = job("--on=slurm", "--pool=hopper", "--no-gpu", "-v", "/absent/data:/data", "--", "true")

    assert ran.returncode == 125
    assert "the node h1 has no /absent/data" in ran.stderr
