"""`init` carries over what a source says, or names it as not carried over."""

import pytest

from envlock.project import Project

FROM = "FROM nvidia/cuda:12.6.3-base-ubuntu24.04\n"
PROJECT = '[project]\nname = "app"\nversion = "1"\ndependencies = ["torch", "six"]\n'
CHANNEL = "https://conda.example/linux-64"
PIXI = """
[workspace]
channels = ["conda-forge"]
[tasks]
train = "python train.py"
[dependencies]
python = "3.11.*"
pytorch-gpu = "2.5.1.*"
cuda-version = "12.4.*"
numpy = ">=1.26,<2"
ffmpeg = "*"
[pypi-dependencies]
timm = { version = ">=1.0", extras = ["x"] }
[target.linux-64.pypi-dependencies]
tool = { git = "https://example.com/tool.git", tag = "v1" }
[target.osx-arm64.pypi-dependencies]
mlx = "*"
[feature.test.pypi-dependencies]
pytest = "*"
[environments]
ci = ["test"]
"""
PIXI_LOCK = f"""
version: 6
environments:
  default:
    packages:
      linux-64:
      - conda: {CHANNEL}/python-3.11.9-hb806964_0_cpython.conda
      - conda: {CHANNEL}/pytorch-2.5.1-cuda124_py311h1234567_303.conda
      - conda: {CHANNEL}/numpy-1.26.4-py311h64a7726_0.conda
      - conda: {CHANNEL}/libgcc-14.1.0-h77fa898_1.conda
      - pypi: https://files.example/timm-1.0.9-py3-none-any.whl
      - pypi: git+https://example.com/tool.git?tag=v1#{"a" * 40}
packages:
- pypi: https://files.example/timm-1.0.9-py3-none-any.whl
  name: timm
  version: 1.0.9
- pypi: git+https://example.com/tool.git?tag=v1#{"a" * 40}
  name: tool
  version: '1.0'
"""


def not_carried(result):
    return " ".join(result["text"].partition("# Not carried over:")[2].replace("#", " ").split())


def spec_of(cli):
    return Project(cli.file).spec


def test_no_value_of_a_build_argument_is_written(cli):
    dockerfile = f"""ARG EARLY\n{FROM}ARG EARLY AWS_SECRET_ACCESS_KEY HF_TOKEN DEPLOY
        ARG MODE=fast API_KEY=canary-5
        ENV AWS_SECRET_ACCESS_KEY=$AWS_SECRET_ACCESS_KEY HF_AUTH=$HF_TOKEN PLAIN=${{DEPLOY:0:8}} MODE=$MODE
        ENV AGAIN=x$PLAIN FIRST=$EARLY DATABASE=postgres://me:canary-6@db/x OWN=$API_KEY
        LABEL built=$DEPLOY
        RUN ./install.sh $DEPLOY $HF_TOKEN && pip install git+https://$HF_TOKEN@example.com/x
        CMD ["serve", "--api-key", "canary-7"]
    """
    cli.write(dockerfile, "Dockerfile")
    names = ("AWS_SECRET_ACCESS_KEY", "HF_TOKEN", "DEPLOY", "EARLY")
    given = [f"--build-arg={name}=canary-{number}" for number, name in enumerate(names)]

    ran = cli("init", "--gpu", "H100", "--from", "Dockerfile", "--json", *given)

    assert "canary" not in ran.out + ran.err + cli.file.read_text()
    assert dict(spec_of(cli).image.env) == {"MODE": "fast"}
    assert all(f"ENV {name}" in not_carried(ran.json) for name in ("HF_AUTH", "PLAIN", "AGAIN", "FIRST"))


@pytest.mark.parametrize(
    ("instruction", "named"),
    [
        ("RUN mv a b", "RUN on line 2 (mv)"),
        ("RUN git clone https://example.com/pip", "RUN on line 2 (git)"),
        ("RUN curl -O https://example.com/w", "RUN on line 2 (curl)"),
        ("RUN true && mv c d", "RUN on line 2 (mv)"),
        ("RUN pip install six && locale-gen && python -m nltk.downloader punkt", "(locale-gen, python)"),
        ("RUN echo x > /etc/motd", "(echo)"),
        ('RUN ["tar", "xf", "a.tar"]', "(tar)"),
        ("RUN <<E\nnpm ci\nE", "(npm)"),
        ("RUN apt-get purge -y gcc", "(apt-get)"),
        ("RUN pip install --pre --no-deps six", "--no-deps"),
        ("COPY --chmod=600 Dockerfile /x", "--chmod of COPY on line 2"),
        ('SHELL ["/bin/bash", "-c"]', "SHELL"),
        ("EXPOSE 80", "EXPOSE 80"),
        ('CMD ["pixi", "run", "train"]', "needs a tool that the new image lacks"),
    ],
)
def test_an_instruction_that_is_not_carried_over_is_named(imported, instruction, named):
    assert named in not_carried(imported("--from", "Dockerfile", Dockerfile=FROM + instruction))


def test_a_wildcard_names_nothing_that_a_folder_would_leave_out(cli, imported):
    for name in ("train.py", ".git/config", ".netrc", "data/big.csv", "__pycache__/x.pyc"):
        cli.write("x", name)
    cli.write("data", ".dockerignore")

    result = imported("--from", "Dockerfile", Dockerfile=FROM + "COPY * /app/")

    assert {copy.from_ for copy in spec_of(cli).image.copy} == {".dockerignore", "Dockerfile", "train.py"}
    assert "COPY .netrc" in not_carried(result)


def test_installs_and_their_tidying_are_not_listed(imported):
    step = "RUN set -e; apt-get update && apt-get install -y git"
    step += " && rm -rf /var/lib/apt/lists/* && pip install six"
    assert not_carried(imported("--from", "Dockerfile", Dockerfile=FROM + step)) == ""


def test_a_uv_dockerfile_gives_the_project_and_an_entrypoint_that_starts(cli, imported):
    steps = "RUN pip install uv\nWORKDIR /app\nCOPY --chown=1000:1000 . .\nRUN uv sync\nUSER 1000\n"
    steps += 'ENTRYPOINT ["uv", "run", "python", "-m", "app"]'
    result = imported("--from", "Dockerfile", Dockerfile=FROM + steps, pyproject_toml=PROJECT)

    spec = spec_of(cli)
    assert (spec.python.project, spec.python.packages) == (".", ())
    assert spec.image.entrypoint == ("python", "-m", "app")
    assert "--chown" in not_carried(result)


@pytest.mark.parametrize(
    ("written", "command"),
    [
        ('["uv", "run", "--frozen", "--extra", "gpu", "main.py"]', ("python", "main.py")),
        ('["conda", "run", "-n", "ml", "serve"]', ("serve",)),
        ('["/app/.venv/bin/uvicorn", "app:api"]', ("uvicorn", "app:api")),
        ('poetry run serve --port "$PORT"', ("/bin/sh", "-c", 'serve --port "$PORT"')),
        ('["/app/bin/start"]', ("/app/bin/start",)),
    ],
)
def test_a_command_starts_without_the_old_images_tools(cli, imported, written, command):
    imported("--from", "Dockerfile", Dockerfile=f"{FROM}CMD {written}")
    assert spec_of(cli).image.cmd == command


def test_a_folders_only_dockerfile_is_found_and_a_picture_is_no_host(cli, imported):
    (cli.folder / "demo.gif").write_bytes(b"GIF89a\x00\x01\nP4\n\xff\xfe")
    result = imported("--from", ".", docker__Dockerfile=FROM + "RUN pip install torch==2.6.0")
    assert (result["told"]["torch"], [pool["name"] for pool in result["pools"]]) == ("2.6.0", ["a100"])


def test_a_picture_among_hosts_is_skipped(cli):
    cli.write("host,gpu,driver\nn1,H100,580.95.05\n", "fleet/nodes.csv")
    (cli.folder / "fleet/demo.gif").write_bytes(b"GIF89a\x00\x01\nP4\n\xff\xfe")
    assert [pool["name"] for pool in cli("init", "--from", "fleet", "--json").json["pools"]] == ["h100"]


def test_the_files_of_a_folder_that_were_not_read_are_named(imported):
    files = {"requirements_txt": "-r requirements-base.txt", "requirements-base_txt": "six", "Pipfile": ""}
    text = not_carried(imported("--from", ".", docker__Dockerfile=FROM, **files))
    assert "docker/Dockerfile" in text and "Pipfile" in text and "requirements-base" not in text


def test_a_folder_of_code_that_lists_no_packages_says_so(imported):
    result = imported("--from", ".", train_py="import torch", README_md="We trained on\nV100\n")
    assert ([pool["name"] for pool in result["pools"]], "no file there" in not_carried(result)) == (
        ["a100"],
        True,
    )


def test_a_healthy_repository_exits_with_zero(cli):
    cli.write(PROJECT, "pyproject.toml")
    assert cli("init", "--gpu", "H100", "--driver", "580", "--from", ".").code == 0


def test_a_teams_index_stays_required(cli, imported):
    lines = "--extra-index-url https://me:canary@corp.example/simple\n-i https://mirrors.example/simple\nsix"
    result = imported("--from", ".", requirements_txt=lines)
    assert spec_of(cli).python.indexes == ("corp.example",)
    assert "ENVLOCK_EXTRA_INDEXES=corp.example=https://corp.example/simple" in result["text"]


def test_a_projects_sources_are_carried_when_only_its_dependencies_are_installed(cli, imported):
    tools = '[tool.uv]\noverride-dependencies = ["av>=14"]\nsources.six = { git = "https://example.com/six" }'
    steps = "COPY . .\nRUN uv sync --no-install-project"
    imported("--from", "Dockerfile", Dockerfile=FROM + steps, pyproject_toml=PROJECT + tools)
    python = spec_of(cli).python
    assert (python.packages, python.overrides) == (("six @ git+https://example.com/six",), ("av>=14",))

    # With the project itself, `solve` reads them from there.
    imported("--from", "pyproject.toml")
    assert (spec_of(cli).python.packages, spec_of(cli).python.overrides) == ((), ())


@pytest.mark.parametrize("lock", ["poetry.lock", "pdm.lock"])
def test_the_lock_beside_a_project_keeps_its_versions(cli, imported, lock):
    cli.write('[[package]]\nname = "six"\nversion = "1.16.0"', lock)
    imported("--from", ".", pyproject_toml=PROJECT)
    assert spec_of(cli).python.constraints == ("six==1.16.0",)


def test_a_pixi_manifest_is_read(imported):
    result = imported("--from", "pixi.toml", pixi_toml=PIXI)
    assert result["told"] == {"python": "3.11", "torch": "2.5.1", "suffix": "cu124"}
    assert sorted(result["packages"]) == [
        "numpy<2,>=1.26",
        "timm[x]>=1.0",
        "tool @ git+https://example.com/tool.git@v1",
    ]
    assert all(word in not_carried(result) for word in ("ffmpeg", "tasks", "feature test"))
    assert "pytest" in imported("--from", ".", "--extra", "ci")["packages"]


def test_pixis_tables_in_a_pyproject_add_to_the_project(cli, imported):
    tables = '[tool.pixi.dependencies]\npytorch-gpu = "2.6.0.*"\n[tool.pixi.pypi-dependencies]\ntimm = "*"\n'
    result = imported(
        "--from", ".", pyproject_toml=PROJECT + tables + 'app = { path = ".", editable = true }'
    )
    python = spec_of(cli).python
    assert (result["told"]["torch"], python.project, python.packages) == ("2.6.0", ".", ("timm",))


def test_a_pixi_lock_gives_the_versions(cli, imported):
    alone = imported("--from", "pixi.lock", pixi_lock=PIXI_LOCK)
    tool = f"tool @ git+https://example.com/tool.git@{'a' * 40}"
    assert alone["told"] == {"python": "3.11", "torch": "2.5.1", "suffix": "cu124"}
    assert sorted(alone["packages"]) == ["numpy==1.26.4", "timm==1.0.9", tool]

    both = imported("--from", ".", pixi_toml=PIXI)
    assert (both["told"], sorted(both["packages"])) == (
        alone["told"],
        ["numpy==1.26.4", "timm[x]>=1.0", tool],
    )
    assert spec_of(cli).python.constraints == ("timm==1.0.9",)
