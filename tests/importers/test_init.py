import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from envlock.project import Project
from envlock.project.judging import open_locked
from tests.support.bases import derive

SAMPLES = Path(__file__).parents[1] / "fleet" / "samples"
INDEX = "https://wheels.example/pytorch/whl"
UV_LOCK = f"""
version = 1
requires-python = ">=3.10"
[[package]]
name = "app"
source = {{ virtual = "." }}
dependencies = [{{ name = "timm" }}, {{ name = "colorama", marker = "sys_platform == 'win32'" }}]
[package.optional-dependencies]
gpu = [{{ name = "torch", version = "2.6.0+cu126", source = {{ registry = "{INDEX}/cu126" }} }}]
cpu = [{{ name = "torch", version = "2.6.0+cpu", source = {{ registry = "{INDEX}/cpu" }} }}]
[package.dev-dependencies]
dev = [{{ name = "pytest" }}]
""" + "".join(
    f'[[package]]\nname = "{name}"\nversion = "{version}"\nsource = {{ registry = "{index}" }}\n'
    for name, version, index in [
        *((name, "1.0", "https://index.example/simple") for name in ("timm", "colorama", "pytest")),
        ("torch", "2.6.0+cpu", f"{INDEX}/cpu"),
        ("torch", "2.6.0+cu126", f"{INDEX}/cu126"),
    ]
)
# file: (text, torch, suffix, Python, packages)
SOURCES = {
    "requirements.txt": (
        f"-i {INDEX}/cu121\nTorch==2.5.1 \\\n  --hash=sha256:00\ntorch==2.2.0 ; sys_platform == 'darwin'\n"
        "torchvision==0.20.1+cu121  # matched\nnvidia-cudnn-cu12==9.1.0.70\n-e git+https://example.com/x#egg=x\n",
        *("2.5.1", "cu121", None, ["x @ git+https://example.com/x", "torchvision==0.20.1"]),
    ),
    "freeze": ("numpy==1.26.4\ntorch==2.4.0\ntriton==3.0.0\n", "2.4.0", "cu121", None, ["numpy==1.26.4"]),
    "pyproject.toml": (
        f"""[project]
        requires-python = "==3.11.*"
        dependencies = ["torch==2.6.0", "einops>=0.8"]
        [tool.uv.sources]
        torch = [{{ index = "mac", marker = "sys_platform == 'darwin'" }}, {{ index = "gpu" }}]
        [[tool.uv.index]]
        name = "mac"
        url = "{INDEX}/cpu"
        [[tool.uv.index]]
        name = "gpu"
        url = "{INDEX}/cu118"
        """,
        *("2.6.0", "cu118", "3.11", ["einops>=0.8"]),
    ),
    "poetry/pyproject.toml": (
        "[tool.poetry.dependencies]\npython = '^3.10'\ntimm = '^0.9.2'\n"
        "torch = { version = '2.5.1', source = 't' }\n"
        f"[[tool.poetry.source]]\nname = 't'\nurl = '{INDEX}/cu121'\npriority = 'explicit'",
        *("2.5.1", "cu121", None, ["timm<0.10,>=0.9.2"]),
    ),
    "uv.lock": (UV_LOCK, "2.6.0", "cu126", None, ["timm==1.0"]),
    "environment.yml": (
        "channels: [pytorch]\ndependencies:\n- python=3.10\n- pytorch::pytorch=2.1.2\n- pytorch-cuda=11.8\n"
        "- numpy=1.26\n- ffmpeg\n- pip:\n  - timm==0.9.2\n",
        *("2.1.2", "cu118", "3.10", ["numpy==1.26.*", "timm==0.9.2"]),
    ),
    "cog.yaml": (
        "build:\n  gpu: true\n  cuda: 12.1\n  python_version: 3.10\n  python_packages:\n    - torch==2.3.1\n"
        "  run:\n    - command: pip install timm\n",
        *("2.3.1", "?", "3.10", ["timm"]),
    ),
}


def test_flags_give_a_file_that_solves(cli):
    ran = cli("init", "--gpu", "V100", "--gpu", "h100", "--driver", "R550", "--name", "Trainer")
    assert (ran.code, ran.out.splitlines()[-1].startswith("next: `envlock solve`")) == (0, True)
    spec = Project(cli.file).spec
    assert (spec.name, [(pool.name, str(pool.driver)) for pool in spec.pools]) == (
        "trainer",
        [("v100", "550"), ("h100", "550")],
    )
    assert cli("solve", "--stack-only").code == 0


def test_every_commented_example_is_a_real_key(cli):
    cli("init", "--gpu", "A100")
    lines = [re.sub(r"^# (?=\[|\w+ = )", "", line) for line in cli.file.read_text().split("\n")]
    spec = Project(cli.write("\n".join(lines))).spec
    assert (spec.torch.suffix, spec.policy.capabilities, str(spec.pools[0].driver)) == (
        "cu126",
        ("bf16",),
        "535",
    )


def test_a_file_is_never_overwritten_unasked(cli):
    cli.write("mine")
    assert (cli("init", "--gpu", "A100").code, cli.file.read_text()) == (2, "mine")
    assert tomllib.loads(cli("init", "--gpu", "A100", "--dry-run").out)["pools"][0]["gpus"] == ["A100"]
    assert cli.file.read_text() == "mine"
    assert (cli("init", "--gpu", "A100", "--force").code, Project(cli.file).spec.pools[0].name) == (0, "a100")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--gpu", "A1OO"], "unknown GPU"),
        (["--gpu", "RTX 5000"], "several generations"),
        (["--gpu", "A100", "--driver", "12.4"], "looks like a CUDA version"),
        (["--from", "requirments.txt"], "no such file"),
        (["--from", "dockerfile"], "no such file"),
        (["--from", "notes.md"], "of no kind"),
        (["--from", "pyproject.toml"], "not valid TOML"),
        (["--from", "environment.yml"], "environment.yml:2: not valid YAML"),
        (["--from", "Dockerfile"], "no FROM"),
    ],
)
def test_bad_input_writes_nothing(cli, arguments, message):
    for name in ("notes.md", "pyproject.toml", "environment.yml", "Dockerfile"):
        cli.write("some: words of mine\n]", name)
    ran = cli("init", *arguments)
    assert (ran.code, cli.file.exists()) == (2, False)
    assert message in ran.err


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_each_kind_of_file(cli, imported, name, encoding):
    text, torch, suffix, python, packages = SOURCES[name]
    cli.write("", name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
    result = imported("--from", name, "--extra", "gpu")
    assert [result["told"].get(key) for key in ("torch", "suffix", "python")] == [torch, suffix, python]
    assert list(Project(cli.file).spec.python.packages) == result["packages"] == packages


def test_torch_in_rival_extras_cannot_be_told(imported):
    result = imported("--from", "uv.lock", uv_lock=UV_LOCK)
    assert (result["told"]["torch"], result["verdict"]) == ("?", "unknown")
    assert "--extra" in result["text"]


def test_the_file_keeps_todays_versions_and_says_where_they_stand(cli):
    cli.write(
        "FROM nvidia/cuda:12.4.1-cudnn-runtime-ubuntu22.04\nENV TORCH_CUDA_ARCH_LIST='8.0 9.0+PTX'\n"
        "RUN apt-get install -y git python3-pip\n"
        "RUN pip install -i https://me:secret@corp.example/simple torch==2.5.1+cu124 ./ops",
        "Dockerfile",
    )
    assert cli("init", "--from", "Dockerfile", "--from", SAMPLES / "h100-nvidia-smi.txt").code == 0
    text = " ".join(cli.file.read_text().split())
    assert 'version = "2.5.1" # from Dockerfile:4' in text
    assert 'apt = [ "git", # from Dockerfile:3 ]' in text
    assert "./ops (Dockerfile:4): it is not among the files that are in reach" in text
    assert "secret" not in text
    assert cli("solve", "--stack-only").code == 0
    lock = open_locked(cli.file).lock
    assert (lock.torch_build.label, lock.arch_list) == ("2.5.1+cu124", "8.0;9.0+PTX")
    assert lock.base_image == "nvidia/cuda:12.4.1-cudnn-runtime-ubuntu22.04"


def test_the_stack_is_judged_as_it_stands(cli):
    cli.write("torch==2.5.1", "requirements.txt")
    ran = cli("init", "--from", "requirements.txt", "--gpu", "B200", "--json")
    assert (ran.code, ran.codes("error"), cli.file.exists()) == (1, ["gpu-too-new"], True)


def test_every_driver_of_a_derived_pool_is_judged(cli):
    ran = cli(
        "init", "--from", "-", "--json", stdin="host,gpu,driver\nn1,V100,550.54.15\nn2,V100,590.48.01\n"
    )
    assert (ran.codes("error"), ran.json["pools"][0]["driver"]) == (["driver-too-new"], "550.54.15")


def test_what_is_installed_beats_what_is_asked_for(imported):
    result = imported(
        "--from",
        "requirements.txt",
        "--from",
        SAMPLES / "h100-collect-env.txt",
        requirements_txt="torch==2.5.1+cu118",
    )
    assert (result["told"]["torch"], result["told"]["suffix"]) == ("2.11.0", "cu130")
    assert [finding["code"] for finding in result["findings"]].count("sources-disagree") == 1
    assert [pool["name"] for pool in result["pools"]] == ["a100", "h100"]


def test_unknown_gpus_are_left_for_the_user_to_name(cli):
    banner = (
        "| NVIDIA-SMI 525.85.12 Driver Version: 525.85.12 |\n| 0 NVIDIA GeForce ... Off | 0000:01:00.0 Off |"
    )
    ran = cli("init", "--from", "-", "--json", stdin=banner)
    assert (ran.code, ran.codes()) == (4, ["gpu-name-unknown", "pools-unknown"])
    assert "name a GPU" in cli("solve", "--stack-only").err
    ran = cli("init", "--from", "-", "--gpu", "RTX 3090", "--force", "--json", stdin=banner)
    assert (ran.code, [pool["driver"] for pool in ran.json["pools"]]) == (0, ["525.85.12"])


def test_a_python_environment_is_not_run(cli, imported):
    site = "venv/lib/python3.11/site-packages"
    cli.write("__version__ = '2.6.0+cu124'\ncuda = '12.4'\nraise SystemExit", f"{site}/torch/version.py")
    for file in ("torch-2.6.0.dist-info/x", "NumPy-2.1.0.dist-info/x", "ops-0.1.dist-info/direct_url.json"):
        cli.write("", f"{site}/{file}")
    cli.write("#!/bin/sh\ntouch ran", "venv/bin/python").chmod(0o755)
    for source in ("venv", "venv/bin/python", site):
        result = imported("--from", source)
        assert result["told"] == {"python": "3.11", "torch": "2.6.0", "suffix": "cu124"}
        assert result["packages"] == ["numpy==2.1.0"]
    assert not (cli.folder / "ran").exists()


def test_an_image_by_its_name_alone(imported):
    told = imported("--from", "pytorch/pytorch:2.5.1-cuda12.1-cudnn9-runtime")["told"]
    assert (told["torch"], told["suffix"]) == ("2.5.1", "cu121")
    assert imported("--from", "corp/trainer:7")["verdict"] == "unknown"


@pytest.mark.engine
def test_an_image_in_the_engine(cli, imported, engine, local_base):
    site = "/opt/conda/lib/python3.10/site-packages"
    script = f"mkdir -p {site}/torch {site}/torch-2.5.1.dist-info {site}/timm-1.0.9.dist-info; "
    script += f"""echo "cuda = '12.1'" > {site}/torch/version.py"""
    image = derive(engine, local_base, "legacy:1", env={"TORCH_CUDA_ARCH_LIST": "8.0"}, script=script)
    result = imported("--from", image)
    assert [result["told"][key] for key in ("torch", "suffix", "python", "arch_list")] == [
        "2.5.1",
        "cu121",
        "3.10",
        "8.0",
    ]
    assert (result["packages"], Project(cli.file).spec.image.base) == (["timm==1.0.9"], None)
    assert (
        "container-requirement"
        in cli("init", "--dry-run", "--from", image, "--gpu", "RTX 3090", "--driver", "470", "--json").codes()
    )


WORDS = r"""FROM RUN ENV ARG COPY --from=0 <<E E pip conda uv install sync -r -i torch pytorch == = 2.5.1 +
cu118 if then fi case in esac [ ] ( ) { } ;; ; && || | > $ ${ $( ` ' " \ # . / * @ , - : python
TORCH_CUDA_ARCH_LIST="""
PIECES = st.sampled_from(
    [
        *WORDS.split(),
        *[" "] * 20,
        *["\n", "\nRUN pip install ", "\nRUN conda install ", "\0", "\x1b", "\u2028"],
    ]
)


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(PIECES, max_size=40).map("".join))
def test_no_text_crashes_it_or_breaks_out_of_a_comment(cli, text):
    for name, start in (("Dockerfile", "FROM debian:12\nRUN "), ("requirements.txt", "")):
        cli.write(start + text, name)
        ran = cli("init", "--gpu", "A100", "--from", name, "--dry-run", "--json")
        assert ran.code == 2 or tomllib.loads(ran.json["text"])["pools"][0]["gpus"] == ["A100"]
        assert ran.code != 2 or ran.json["error"]["file"] == name
