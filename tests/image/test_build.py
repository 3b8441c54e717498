"""From the file to an image, with a real engine, a loopback registry and a loopback index."""

import hashlib
import io
import json
import os
import subprocess
import tarfile
from pathlib import Path

import pytest

from envlock.containers import labels
from envlock.model.build_inputs import StandalonePython
from envlock.model.versions import Dotted
from envlock.project import Project
from envlock.project.judging import open_locked
from envlock.system.downloads import hash_file
from envlock.workflows.build import built_image
from tests.support.bases import derive, push
from tests.support.images import solve, succeed
from tests.support.wheels import LINUX, make_wheel

pytestmark = pytest.mark.engine


def saved_bytes(engine, image, base):
    """The config, with labels and history, and every layer above the base."""
    inherited = engine.inspect(base)["RootFS"]["Layers"]
    with tarfile.open(fileobj=io.BytesIO(save(engine, image))) as tar:
        parts = [tar.extractfile(member).read() for member in tar if member.isfile()]
    return b"".join(part for part in parts if f"sha256:{hashlib.sha256(part).hexdigest()}" not in inherited)


def save(engine, image):
    return subprocess.run(["docker", "save", image], capture_output=True, check=True).stdout


def solve_elsewhere(cli, base):
    """On a machine with no engine and no way to the registry."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOCKER_HOST", f"unix://{cli.folder}/none")
        return solve(cli, base, "--no-registry", image='cuda = "12.6"\ndistro = "debian12"')


def test_solve_build_validate_and_push(cli, engine, registry, golden, index, monkeypatch):
    certificate = cli.write(
        Path("/etc/ssl/certs/ca-certificates.crt").read_text() + "# site-ca-marker\n", "ca.pem"
    )
    monkeypatch.setenv("ENVLOCK_CA_BUNDLE", str(certificate))
    monkeypatch.setenv("https_proxy", f"http://me:pr0xy-Passw0rd@{index.origin.removeprefix('http://')}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    solve(cli, golden.name)
    # A layer that another test left in the cache would never have seen these secrets.
    engine("builder", "prune", "--all", "--force")

    ran = cli("build", "--json", "--tag", f"{registry}/team/trainer:v1", "--push")

    assert ran.code == 0, ran.err
    built, tag = ran.json, ran.json["tag"]
    assert "installing wheels: torch" in ran.err
    script = "import torch, numpy, tqdm, sympy, os; print(torch.__version__, os.getuid())"
    assert engine.shell(tag, f"touch ~/a ./b && python -c '{script}'") == "2.14.1+cu126 10001"
    config = engine.inspect(tag)["Config"]
    assert config["Labels"][labels.LOCK_ID] == built["lock_id"]
    assert config["Labels"][labels.BASE_DIGEST] == golden.digest
    assert engine.shell(tag, f"sha256sum {labels.MANIFEST_PATH}").split()[0] == built["lock_id"][7:]
    assert "TORCH_CUDA_ARCH_LIST=9.0+PTX" in config["Env"]
    assert not engine.shell(tag, "find / -xdev -name uv -type f 2>/dev/null; true")
    # Only torch's family comes from PyTorch's index.
    assert all("/cu126/torch" in path for path, _ in index.requests if path.startswith("/whl/"))

    everything = saved_bytes(engine, tag, golden.name)
    assert b"torch/version.py" in everything
    for secret in ("s3cr3t", "pr0xy-Passw0rd", "site-ca-marker", index.origin.removeprefix("http://")):
        assert secret.encode() not in everything
    assert "s3cr3t" not in ran.err + ran.out

    assert built["pushed"] == f"{tag}@{built['digest']}"
    assert built_image(open_locked(cli.file)) == (
        tag,
        built["id"],
        built["pushed"],
        {},
        None,
        built["digest"],
    )
    validated = cli("validate", "--no-gpu", "--json")
    assert (validated.code, validated.json["partial"], validated.codes("error")) == (0, True, [])
    assert "envlock-unchecked" not in engine("images")


def test_a_wheel_with_a_wrong_hash_fails_the_build(cli, engine, golden, index):
    make_wheel(index.pypi, "tqdm", "4.1")
    solve(cli, golden.name)
    make_wheel(index.pypi, "tqdm", "4.1", files={"tqdm/__init__.py": "swapped = True\n"})

    ran = cli("build", "--json", "--tag", "swapped:1")

    assert (ran.code, ran.codes()) == (1, ["hash-mismatch"])
    assert "tqdm-4.1-py3-none-any.whl" in ran.json["error"]["message"]
    assert "swapped" not in engine("images")
    assert built_image(open_locked(cli.file)) is None


def test_an_index_that_refuses_the_build_is_the_surroundings(cli, engine, golden, index, monkeypatch):
    make_wheel(index.pypi, "tqdm", "4.2")
    solve(cli, golden.name)
    index.auth = ("builder", "rotated")

    ran = cli("build")

    assert ran.code == 3
    assert "cannot be read" in ran.err
    assert "s3cr3t" not in ran.err


def test_offline_build_keeps_torchs_layer_when_a_pure_package_changes(cli, engine, local_base, wheelhouse):
    make_wheel(wheelhouse, "numpy", "9.0", files={"numpy/bulk": os.urandom(2 * 10**6)}, tag=LINUX)
    solve(cli, local_base)
    first = succeed(cli, "build", "--network", "none")
    make_wheel(wheelhouse, "sympy", "1.15")
    succeed(cli, "solve", "--upgrade", "sympy")

    second = succeed(cli, "build", "--network", "none")

    assert engine.shell(second["tag"], "python -c 'import sympy; print(sympy.__version__)'") == "1.15"
    old, new = (engine.inspect(built["tag"])["RootFS"]["Layers"] for built in (first, second))
    with tarfile.open(fileobj=io.BytesIO(save(engine, second["tag"]))) as tar:
        layers = json.load(tar.extractfile("manifest.json"))[0]["Layers"]
        changed = [path for path, digest in zip(layers, new, strict=True) if digest not in old]
        names = []
        for path in changed:
            with tarfile.open(fileobj=tar.extractfile(path)) as layer:
                names += layer.getnames()
    assert any("/sympy/" in name for name in names)
    assert not [name for name in names if "/torch/" in name or "/nvidia/" in name or "/numpy/" in name]
    imports = engine.shell(second["tag"], "python -v -c 'import torch, sympy, json, email.parser' 2>&1")
    assert "sympy/__pycache__" in imports
    assert not [line for line in imports.splitlines() if "code object from /" in line]


def test_build_pins_the_base_that_solve_left_open(cli, engine, golden, index):
    assert solve_elsewhere(cli, golden.name)["lock"]["base_digest"] is None

    built = succeed(cli, "build")

    project = open_locked(cli.file)
    assert project.lock.base_digest == golden.digest
    assert built["lock_id"] == project.lock_id


def test_a_base_whose_real_gate_shuts_out_the_pool_is_not_built(cli, engine, registry, local_base, index):
    gated = derive(engine, local_base, "gated", env={"NVIDIA_REQUIRE_CUDA": "driver>=590"})
    solve_elsewhere(cli, push(engine, gated, f"{registry}/gated/cuda:1").name)
    before = cli.file.read_text()

    ran = cli("build", "--json")

    assert ran.code == 1
    assert "driver>=590" in ran.json["error"]["message"]
    assert cli.file.read_text() == before


def test_a_local_base_that_was_replaced_is_refused(cli, engine, local_base, wheelhouse):
    engine("tag", local_base, "moving:base")
    solve(cli, "moving:base")
    derive(engine, local_base, "moving:base", env={"OTHER": "1"})

    assert cli("build", "--json").codes() == ["base-moved"]


def test_a_prepared_context_builds_with_plain_docker(cli, engine, local_base, wheelhouse):
    solve(cli, local_base)
    for _ in range(2):
        prepared = succeed(cli, "build", "--prepare", "context")
    command = ["docker", "build", "--network=none", "--tag=plain", "context"]
    options = {"env": os.environ | {"DOCKER_BUILDKIT": "1"}, "capture_output": True, "text": True}

    assert subprocess.run(command, **options).returncode == 0

    assert engine.inspect("plain")["Config"]["Labels"][labels.LOCK_ID] == prepared["lock_id"]
    with next((cli.folder / "context").rglob("tqdm-*.whl")).open("ab") as wheel:
        wheel.write(b"\0")
    assert "tqdm" in (changed := subprocess.run(command, **options)).stderr
    assert changed.returncode
    assert cli("build", "--prepare", ".").code == 2
    assert cli.file.exists()


def test_the_teams_layers_and_their_text_stay_as_written(cli, engine, local_base, wheelhouse):
    text = 'a "b" \\ $HOME ${X:-y} `id` $(id) <<EOF é # \\'
    cli.write("print('from the app')", "app/main.py")
    cli.write("TOKEN=1", "app/.env")
    cli.write("*.log", "app/.dockerignore")
    cli.write("noise", "app/run.log")
    cli.write("{% block after_packages %}RUN echo {{ lock.torch }} > /from-block{% endblock %}", "blocks.j2")
    image = f"""
        env = {{ GREETING = {json.dumps(text)} }}
        labels = {{ "com.example.note" = {json.dumps(text)} }}
        path = ["/my app/bin"]
        workdir = "/my app"
        copy = [{{ from = "./app", to = "/my app" }}, {{ from = "blocks.j2", to = "/etc/kept/" }}]
        steps = ["cat > /from-step <<EOF\\nUSER root\\nEOF\\npython -c 'import torch'"]
        entrypoint = ["python", "main.py"]
    """
    solve(cli, local_base, image=image, rest='[build]\ntemplate = "blocks.j2"')

    tag = succeed(cli, "build", "--network", "none")["tag"]

    config = engine.inspect(tag)["Config"]
    assert f"GREETING={text}" in config["Env"]
    assert config["Labels"]["com.example.note"] == text
    assert config["User"] == "10001:10001"
    assert engine("run", "--rm", "--network=none", tag) == "from the app"
    shown = engine.shell(tag, 'ls -A . /etc/kept; cat /from-step /from-block; echo "$PATH"').split("\n")
    assert shown[:-1] == [
        ".:",
        ".dockerignore",
        "main.py",
        "",
        "/etc/kept:",
        "blocks.j2",
        "USER root",
        "2.14.1",
    ]
    assert shown[-1].startswith("/my app/bin:/opt/venv/bin:")


def test_a_failing_step_fails_the_build(cli, engine, local_base, wheelhouse):
    solve(cli, local_base, image='steps = ["no-such-program; true"]')

    ran = cli("build", "--json", "--network", "none")

    assert (ran.code, ran.codes()) == (1, ["build-failed"])
    assert "no-such-program: not found" in ran.json["error"]["message"]


def test_the_bases_library_path_cannot_hide_torchs_libraries(cli, engine, local_base, wheelhouse):
    base = derive(
        engine, local_base, "paths:base", env={"LD_LIBRARY_PATH": "/usr/local/cuda/lib64:/opt/efa/lib"}
    )
    solve(cli, base)

    built = succeed(cli, "build", "--network", "none")

    assert (
        engine.shell(built["tag"], "echo $LD_LIBRARY_PATH") == "/usr/local/nvidia/lib:/usr/local/nvidia/lib64"
    )
    assert (
        "/opt/efa/lib" in next(f for f in built["findings"] if f["code"] == "library-path-dropped")["message"]
    )


def test_a_standalone_python_is_unpacked_and_given_bytecode(cli, engine, local_base, wheelhouse, monkeypatch):
    """The archive is a stand-in with the real one's layout: the base's Python, moved, with no bytecode."""
    archive = cli.folder / "mirror" / "20260101" / "cpython.tar.gz"
    archive.parent.mkdir(parents=True)
    script = """
        mkdir -p /tmp/python/bin /tmp/python/lib && cd /tmp && cp /usr/bin/python3.11 python/bin/python3
        cp -rL /usr/lib/python3.11 python/lib
        sed -i "s/x86_64-linux-gnu-g++/clang++/; s#'/usr#'/install#" python/lib/python3.11/_sysconfigdata_*.py
        tar --exclude=__pycache__ -c python | gzip -1 > /out/cpython.tar.gz
    """
    engine(
        "run", "--rm", "--network=none", f"--volume={archive.parent}:/out", local_base, "sh", "-ec", script
    )
    monkeypatch.setenv("ENVLOCK_PYTHON_MIRROR", (cli.folder / "mirror").as_uri())
    solve(cli, local_base)
    document = Project(cli.file).document
    python = StandalonePython(Dotted("3.11.2"), "20260101", archive.name, hash_file(archive))
    lock = document.lock._replace(build=document.lock.build._replace(python=python))
    cli.file.write_text(document.with_lock(lock).text)

    tag = succeed(cli, "build", "--network", "none")["tag"]

    imports = engine.shell(tag, "python -v -c 'import torch, json' 2>&1")
    assert "/opt/python/lib/python3.11/json/__pycache__/" in imports
    assert "code object from /" not in imports
    settings = "import sysconfig; print(*sysconfig.get_config_vars('CXX', 'INCLUDEPY'))"
    assert engine.shell(tag, f'python -c "{settings}"') == "c++ /opt/python/include/python3.11"
