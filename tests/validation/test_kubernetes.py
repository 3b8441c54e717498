"""`validate` and `run` on a real Kubernetes control plane, with a stand-in for the kubelet."""

import os
import subprocess
from pathlib import Path

import pytest

from envlock.history.records import load_records
from tests.support.kubernetes import start_cluster
from tests.support.tools import need_tool

pytestmark = pytest.mark.engine
JOBS = "/apis/batch/v1/jobs"


@pytest.fixture(scope="module")
def cluster(engine, driver, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubernetes")
    with start_cluster(folder, engine) as started, pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(started.config))
        patch.setenv("KUBECACHEDIR", str(folder / "cache"))
        patch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{Path(need_tool('kubectl')).parent}")
        strict = {"pod-security.kubernetes.io/enforce": "restricted"}
        started("POST", "/api/v1/namespaces", {"metadata": {"name": "strict", "labels": strict}})
        started.add_node("h1", {"gpu": "hopper", "healthy": "yes"}, driver())
        started.add_node("h2", {"gpu": "hopper"}, driver(DRIVER="470.256.02"))
        started.add_node("h3", {"gpu": "hopper"}, ready=False)
        started.add_node("a1", {"gpu": "ampere"}, driver(GPU="NVIDIA A100-SXM4-80GB", SM=80))
        started.add_node("mute", {"gpu": "mute"})
        yield started


def select(project, **selectors):
    for pool, keys in selectors.items():
        project.add_to_pool(pool, f"kubernetes = {{ {keys} }}")


def test_a_host_of_each_pool_under_the_restricted_policy(cli, cluster, without_torch):
    select(
        without_torch,
        hopper='node_selector = { gpu = "hopper", healthy = "yes" }',
        ampere='node_selector.gpu = "ampere", namespace = "strict"',
    )
    without_torch.add("[validate]\nsmoke = 'test \"$(id -u)\" = 10001'")

    ran = cli("validate", "--on=kubernetes", "--timeout=2m")

    assert ran.code == 0, ran.out + ran.err
    records = load_records(cli.folder / ".envlock")
    assert {(record.pool, record.host) for record in records} == {("hopper", "h1"), ("ampere", "a1")}
    assert all(record.passed and record.image_id == without_torch.build["id"] for record in records)
    assert cli("promote", "canary").code == cli("drift", ".envlock/snapshots").code == 0
    assert not cluster.items(JOBS)


def test_all_hosts_with_one_too_old_and_one_down(cli, cluster, without_torch):
    select(without_torch, hopper='node_selector.gpu = "hopper"')

    ran = cli("validate", "--on=kubernetes", "--all", "--pool=hopper", "--timeout=2m", "--json")

    assert (ran.code, ran.json["unanswered"]) == (1, ["h3"])
    assert {record["host"]: record["verdict"] for record in ran.json["records"]} == {
        "h1": "works",
        "h2": "fails",
    }
    assert "h2: the host's driver is 470.256.02" in ran.out
    assert cli("drift", ".envlock/snapshots").code == 1


def test_a_mute_host_and_an_unschedulable_pod_time_out(cli, cluster, without_torch):
    select(without_torch, hopper='node_selector.gpu = "mute"', ampere='node_selector.gpu = "absent"')

    ran = cli("validate", "--on=kubernetes", "--timeout=6", "--json")

    assert (ran.code, ran.json["unanswered"]) == (4, ["mute", "pool ampere"])
    assert "didn't match Pod's node affinity/selector" in ran.out
    assert not cluster.items(JOBS) and not load_records(cli.folder / ".envlock")


def test_an_image_that_cannot_be_pulled_ends_the_wait(cli, cluster, without_torch):
    select(without_torch, ampere='node_selector.gpu = "ampere"')

    ran = cli("validate", "--on=kubernetes", "--pool=ampere", "--no-gpu", "--image=absent:1")

    assert ran.code == 4 and "a1 never answered: its pod was pending: no such image" in ran.out


def test_the_printed_jobs_are_accepted_and_not_submitted(cli, cluster, without_torch):
    rest = (
        'tolerate = ["example.com/x"], runtime_class = "nvidia", pull_secrets = "pull", service_account = "a"'
    )
    select(without_torch, hopper=f'node_selector.gpu = "hopper", {rest}')

    printed = cli("validate", "--on=kubernetes", "--pool=hopper", "--all", "--dry-run").out

    assert not cluster.items(JOBS)
    check = ["kubectl", "create", "--dry-run=server", "--validate=strict", "--filename=-"]
    accepted = subprocess.run(check, input=printed, capture_output=True, text=True)
    assert accepted.stdout.count("created (server dry run)") == 2, accepted.stderr


def test_a_refusal_by_the_server_is_exit_3(cli, cluster, without_torch):
    select(
        without_torch,
        hopper='node_selector.gpu = "hopper"',
        ampere='node_selector.a = "b", namespace = "absent"',
    )

    ran = cli("validate", "--on=kubernetes")

    assert ran.code == 3 and '"absent" not found' in ran.err
    assert not cluster.items(JOBS)


def test_a_users_job_gets_its_mount_and_secret_and_gives_its_log_and_code(cli, cluster, without_torch, job):
    select(without_torch, ampere='node_selector.gpu = "ampere"')
    cli.write("three rows", "data/rows.txt")
    script = 'echo "$(cat /data/rows.txt), ${#API_TOKEN} characters, $NOTE"; exit 7'
    extras = ("-v", "./data:/data:ro", "-e", "API_TOKEN", "-e", "NOTE=$$5")

    ran = job(
        "--on=kubernetes", "--pool=ampere", *extras, "--verbose", "--", "sh", "-c", script, API_TOKEN="s3cr3t"
    )

    assert (ran.returncode, ran.stdout) == (7, "three rows, 6 characters, $$5\n"), ran.stderr
    assert "s3cr3t" not in ran.stderr
    assert not cluster.items(JOBS) and not cluster.items("/api/v1/secrets")


def test_a_users_printed_job_is_accepted_under_the_restricted_policy(
    cli, cluster, without_torch, monkeypatch
):
    select(without_torch, hopper='node_selector.gpu = "hopper", namespace = "strict"')
    monkeypatch.setenv("API_TOKEN", "s3cr3t")
    extras = ("-v", "results:/out", "-e", "API_TOKEN", "--gpus-per-node=8")

    printed = cli("run", "--on=kubernetes", "--pool=hopper", *extras, "--print", "--", "train").out

    check = ["kubectl", "create", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-"]
    accepted = subprocess.run(check, input=printed, capture_output=True, text=True)
    assert accepted.returncode == 0, accepted.stderr
    assert "claimName: results" in printed and "nvidia.com/gpu: 8" in printed and "s3cr3t" not in printed
    assert f"@{without_torch.build['pushed'].partition('@')[2]}" in printed


def test_ctrl_c_removes_a_users_job_and_its_secret(cluster, without_torch, interrupted):
    select(without_torch, hopper='node_selector.gpu = "mute"')
    flags = ("--on=kubernetes", "--pool=hopper", "-e", "API_TOKEN=s3cr3t", "--", "train")

    code, _ = interrupted(*flags, command="run", is_up=lambda: cluster.items(JOBS))

    assert code == 130
    assert not cluster.items(JOBS) and not cluster.items("/api/v1/secrets")
