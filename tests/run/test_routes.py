"""`run` and `validate` reach the GPU in one way. The engine's words are Docker's and the toolkit's."""

import pytest

from envlock.containers.engine import Engine
from envlock.system.settings import load_settings

DAEMON = "docker: Error response from daemon:"
HOOK = f"{DAEMON} OCI runtime create failed: error running hook #0: nvidia-container-cli:"
REFUSED = f"{HOOK} requirement error: unsatisfied condition: cuda>=12.8, please update your driver"
NO_LIBRARY = (
    f"{HOOK} initialization error: load library failed: libnvidia-ml.so.1: "
    "cannot open shared object file: no such file or directory: unknown."
)
NO_GPUS_FLAG = f'{DAEMON} could not select device driver "" with capabilities: [[gpu]].'
NO_RUNTIME = f"{DAEMON} unknown or invalid runtime name: nvidia."
NO_CDI = f"{DAEMON} CDI device injection failed: unresolvable CDI devices nvidia.com/gpu=all"
CDI = "--device=nvidia.com/gpu=all"
VOID = "--env=NVIDIA_VISIBLE_DEVICES=void"
COMMANDS = [("run", "--", "python", "train.py"), ("validate",)]


@pytest.fixture(autouse=True)
def _host_with_a_toolkit(monkeypatch):
    monkeypatch.setattr("envlock.containers.gpu_access._TOOLKIT", ("sh",))
    monkeypatch.setattr("envlock.containers.gpu_access.device_options", lambda: [])


@pytest.mark.parametrize("command", COMMANDS)
def test_the_toolkits_refusal_of_the_image_is_not_got_round(cli, standin, built, command):
    built()
    standin.fail("--gpus=all", 125, REFUSED)

    ran = cli(*command)

    assert ran.code == 1
    assert "refuses the image on this host: unsatisfied condition: cuda>=12.8" in ran.out + ran.err
    assert len(standin.runs) == 1


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("code", "said"), [(127, NO_LIBRARY), (126, f"{HOOK} mount error: permission denied")]
)
def test_a_fault_of_the_toolkit_is_named_and_the_next_route_is_tried(
    cli, standin, built, command, code, said
):
    built()
    standin.fail("--gpus=all", code, said)
    standin.fail("--runtime=nvidia", 125, NO_RUNTIME)

    ran = cli(*command)

    assert {CDI, VOID} <= set(standin.runs[-1])
    assert "starting a container with --gpus=all fails on this host" in ran.out + ran.err
    assert "--runtime=nvidia fails" not in ran.out + ran.err


def test_an_image_with_no_python_is_not_blamed_on_the_toolkit(cli, standin, built):
    built()
    standin.fail("--gpus=all", 127, f'{DAEMON} exec: "/opt/venv/bin/python": no such file or directory')

    ran = cli("validate", "--json")

    assert ran.codes() == ["image-not-locked"]
    assert len(standin.runs) == 1


@pytest.mark.parametrize("command", COMMANDS)
def test_a_docker_that_has_only_nvidias_runtime_gets_that(cli, standin, built, command):
    built()
    standin.fail("--gpus=all", 125, NO_GPUS_FLAG)

    cli(*command)

    assert {"--runtime=nvidia", "--env=NVIDIA_VISIBLE_DEVICES=all"} <= set(standin.runs[-1])
    assert VOID not in standin.runs[-1]


def test_with_no_route_nothing_runs_and_print_shows_the_first(cli, standin, built):
    built()
    for option, said in (("--gpus=all", NO_GPUS_FLAG), ("--runtime=nvidia", NO_RUNTIME), (CDI, NO_CDI)):
        standin.fail(option, 125, said)

    ran = cli("run", "--", "train")
    printed = cli("run", "--print", "--", "train", "two words")

    assert ran.code == 3
    assert all(f"\n  {route}: " in ran.err for route in ("gpus", "runtime", "cdi", "devices"))
    assert printed.out.startswith("docker run --rm --gpus=all ")
    assert printed.out.endswith(" 'two words'\n")
    assert not any("--entrypoint=train" in words for words in standin.runs)


@pytest.mark.parametrize("command", [("run", "--no-gpu", "--", "true"), ("validate", "--no-gpu")])
def test_a_container_that_asks_for_no_gpu_gets_none_from_a_default_runtime(cli, standin, built, command):
    built()

    cli(*command)

    assert standin.runs
    assert all(VOID in words for words in standin.runs)


@pytest.mark.parametrize("remapped", [True, False])
def test_remapped_users_are_left_for_the_hosts_network_and_folders(cli, standin, built, remapped):
    built()
    if remapped:
        standin.secure_with("userns")
    engine = Engine.find(load_settings())

    engine.run("base", ["sh"])
    engine.run("base", ["sh"], network="host")
    cli("run", "--no-gpu", "--", "true")

    apart, on_the_network, *_, with_mounts = standin.runs
    assert "--userns=host" not in apart
    assert ("--userns=host" in on_the_network, "--userns=host" in with_mounts) == (remapped, remapped)


def test_rootless_dockers_root_is_the_caller(cli, standin, built, monkeypatch):
    built()
    monkeypatch.setattr("os.getuid", lambda: 1234)
    assert "--user=1234:" in cli("run", "--no-gpu", "--print").out

    standin.secure_with("rootless")
    assert "--user=0:0" in cli("run", "--no-gpu", "--print").out


def test_the_exit_code_is_the_commands_and_verbose_logs_it(cli, standin, built):
    built()
    standin.fail("--entrypoint=train", 7, "")

    ran = cli("run", "--verbose", "--", "train", "--epochs=3")

    assert ran.code == 7
    assert "--entrypoint=train trainer:" in ran.err


def test_an_unknown_route_is_bad_input(cli, built, monkeypatch):
    built()
    monkeypatch.setenv("ENVLOCK_GPU_ACCESS", "nvidia")

    ran = cli("run")

    assert ran.code == 2
    assert "is not one of gpus, runtime, cdi and devices" in ran.err
