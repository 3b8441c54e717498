"""The traps of real Dockerfiles, one or two to a file."""

import pytest

BASE = "nvidia/cuda:12.4.1-devel-ubuntu22.04"
FROM = f"FROM {BASE}\n"
INDEX = "https://wheels.example/pytorch/whl"
PIN = f"pip install torch==2.5.1 --index-url {INDEX}/cu118"

BASES = {
    "braced": "ARG V=12.4.1\nFROM nvidia/cuda:${V}-devel-ubuntu22.04",
    "unbraced": 'ARG V="12.4.1" OS=22.04\nFROM nvidia/cuda:$V-devel-ubuntu$OS',
    "whole": f"ARG IMAGE={BASE}\nFROM --platform=$BUILDPLATFORM $IMAGE",
    "default": "FROM nvidia/cuda:${V:-12.4.1}-devel-ubuntu22.04",
    "lower case": f"from {BASE} as Build\nfrom ubuntu:22.04 as other\nfrom build",
    "stage by argument": f"ARG K=gpu\nFROM {BASE} AS base-gpu\nFROM debian:12 AS base-cpu\nFROM base-${{K}}",
    "decoys": f"# FROM debian:12\n{FROM}RUN <<EOF\nFROM debian:12\nEOF\nRUN echo \\\n FROM debian:12",
    "a stage's argument": "ARG V=12.4.1\nFROM scratch\nARG V=11.8.0\nFROM nvidia/cuda:$V-devel-ubuntu22.04",
    "backtick": f"# escape=`\nFROM `\n {BASE}",
}
# name: (what follows FROM, torch, suffix)
TORCHES = {
    "index": (f"RUN {PIN}", "2.5.1", "cu118"),
    "PyPI's": ("RUN python3 -m pip install --no-cache-dir 'torch == 2.5.1'", "2.5.1", "cu124"),
    "extra index": (f"RUN pip3 install torch==2.5.1 --extra-index-url={INDEX}/cu121/", "2.5.1", "cu121"),
    "extra index, unpinned": (f"RUN pip install torch --extra-index-url {INDEX}/cu121", "?", "?"),
    "unpinned": (f"RUN pip install torch -i {INDEX}/cu121", "?", "cu121"),
    "range": (f'RUN pip install "torch>=2.4" -i {INDEX}/cu121', ">=2.4", "cu121"),
    "unquoted range": ("RUN pip install torch>=2.4", "?", "?"),
    "nightly": (f"RUN pip install --pre torch -i {INDEX}/nightly/cu128", "?", "cu128"),
    "another project's index": (
        "RUN pip install torch==2.5.1 x -f https://x.example/whl/cu118",
        "2.5.1",
        "cu124",
    ),
    "page of every build": (f"RUN pip install torch==2.0.1 -f {INDEX}/torch_stable.html", "2.0.1", "?"),
    "ROCm": (f"RUN pip install torch==2.5.1 -i {INDEX}/rocm6.2", "2.5.1", "?"),
    "uv's backend": (
        "ENV UV_TORCH_BACKEND cu121\nRUN uv pip install --system torch==2.5.1",
        "2.5.1",
        "cu121",
    ),
    "uv's backend, for pip": ("ENV UV_TORCH_BACKEND=cu121\nRUN pip install torch==2.5.1", "2.5.1", "cu124"),
    "uv's auto": ("RUN uv pip install torch==2.5.1 --torch-backend auto", "2.5.1", "?"),
    "pip config": (
        f"RUN pip config set global.index-url {INDEX}/cu118\nRUN pip install torch==2.5.1",
        "2.5.1",
        "cu118",
    ),
    "wheel URL": (
        f"RUN pip install {INDEX}/torch-2.3.1%2Bcu121-cp310-cp310-linux_x86_64.whl",
        "2.3.1",
        "cu121",
    ),
    "comments within": (
        "RUN pip install \\\n  # torch==1.13.1 \\\n\n  torch==2.5.1+cu121 # was torch==2.0.0\n"
        "# RUN pip install torch==2.0.1",
        "2.5.1",
        "cu121",
    ),
    "echoed": (f"RUN {PIN} && echo 'pip install torch==2.0.0' >> README", "2.5.1", "cu118"),
    "heredoc": (f"RUN <<-'END' bash\n\tset -e\n\t{PIN}\n\tEND", "2.5.1", "cu118"),
    "heredoc file": ("COPY <<EOF /r.txt\ntorch==2.4.0\nEOF\nRUN pip install -r /r.txt", "2.4.0", "cu121"),
    "a script's own heredoc": (
        f"RUN <<A\n{PIN}\ncat > README <<B\npip install torch==2.0.0\nB\nA",
        "2.5.1",
        "cu118",
    ),
    "exec form": (f'RUN ["/bin/bash", "-lc", "{PIN}"]', "2.5.1", "cu118"),
    "wrapped": (
        f"ENV PIP='python -m pip'\nRUN sudo -E conda run -n x ${PIN.replace('pip', 'PIP')}",
        "2.5.1",
        "cu118",
    ),
    "from the base's CUDA": (
        f"RUN pip install torch==2.5.1 -i {INDEX}/cu$(echo $CUDA_VERSION | cut -d. -f1,2 | tr -d '.')",
        "2.5.1",
        "cu124",
    ),
    "edited variable": (
        f"ARG C=11.8.0\nRUN S=${{C%.*}}; pip install torch==2.5.1 -i {INDEX}/cu${{S//./}}",
        "2.5.1",
        "cu118",
    ),
    "unknown variable": (f"RUN pip install torch==$(cat v) -i {INDEX}/cu118", "?", "?"),
    "unknown index": ("RUN pip install torch==2.5.1 -i $WHEELS", "2.5.1", "?"),
    "decidable if": (
        f'ARG GPU=1\nRUN if [ "$GPU" = 0 ]; then pip install torch==2.0.0; elif [ -n "$GPU" ]; then {PIN}; '
        "else pip install torch==2.1.0; fi",
        "2.5.1",
        "cu118",
    ),
    "undecidable if": (f"RUN if nvidia-smi; then {PIN}; else pip install torch==2.0.0; fi", "?", "?"),
    "case": (
        f"ARG TARGETARCH\nRUN case $TARGETARCH in arm64) pip install torch==2.0.0;; "
        f"x|amd*) {PIN};; *) exit 1;; esac",
        "2.5.1",
        "cu118",
    ),
    "fallback": (f"RUN {PIN} || pip install torch==2.0.0", "2.5.1", "cu118"),
    "guard": (f"RUN python -c 'import torch' || {PIN}", "?", "?"),
    "already met": (f"RUN {PIN}\nRUN pip install torch 'torch>=2' torchvision==0.20.1", "2.5.1", "cu118"),
    "replaced": (f"RUN {PIN}\nRUN pip install torch==2.4.0", "2.4.0", "cu121"),
    "upgraded": (f"RUN {PIN}\nRUN pip install -qU torch", "?", "?"),
    "conda": ("RUN conda install -y pytorch==2.1.0 pytorch-cuda=11.8 -c pytorch", "2.1.0", "cu118"),
    "conda's build": ("RUN mamba install pytorch=1.12.1=py3.9_cuda11.3_cudnn8.3.2_0", "1.12.1", "cu113"),
    "a copied venv": (
        f"RUN python -m venv /app && {PIN}\nFROM debian:12\nCOPY --from=0 /app /app",
        "2.5.1",
        "cu118",
    ),
    "another stage's": (f"RUN {PIN}\nFROM debian:12\nCOPY --from=0 /out/tool /bin/", "?", None),
    "one file of another venv": (
        f"RUN pip install torch==2.0.1\nFROM debian:12\nRUN {PIN}\n"
        "COPY --from=0 /venv/site-packages/x.so /venv/",
        "2.5.1",
        "cu118",
    ),
    "pytorch base": (
        "FROM pytorch/pytorch:2.3.0-cuda11.8-cudnn8-runtime\nRUN pip install torch",
        "2.3.0",
        "cu118",
    ),
    "a new environment": (
        "FROM pytorch/pytorch:2.3.0-cuda11.8-cudnn8-runtime\nRUN conda create -n x && pip install torch",
        "?",
        "?",
    ),
    "NGC base": ("FROM registry.example/nvidia/pytorch:24.02-py3\nRUN pip install torch", "?", "?"),
}
ARCHS = {
    "old ENV": ("ENV TORCH_CUDA_ARCH_LIST 7.5 8.0+PTX", "7.5 8.0+PTX"),
    "named": (
        'ARG L="Turing;Ampere"\nENV A=1 \\\n TORCH_CUDA_ARCH_LIST="${L}"\n# ENV TORCH_CUDA_ARCH_LIST=6.0',
        "Turing;Ampere",
    ),
    "inline": ("RUN TORCH_CUDA_ARCH_LIST='8.0;9.0' pip install .", "8.0;9.0"),
    "a builder's": ("ARG TORCH_CUDA_ARCH_LIST=8.0\nFROM debian:12\nCOPY --from=0 /out /out", "8.0"),
    "an unused stage's": ("ENV TORCH_CUDA_ARCH_LIST=8.0\nFROM debian:12", None),
    "in a script out of reach": ("RUN . /opt/settings.sh && pip install .", "?"),
    "computed": ('RUN export TORCH_CUDA_ARCH_LIST="$(./archs)"', "?"),
    "stages that differ": (
        f"ENV TORCH_CUDA_ARCH_LIST=8.0\n{FROM}ENV TORCH_CUDA_ARCH_LIST=9.0\nCOPY --from=0 /out /out",
        "?",
    ),
}


def codes(result):
    return [finding["code"] for finding in result["findings"]]


@pytest.mark.parametrize("name", BASES)
def test_the_base(imported, name):
    assert imported("--from", "Dockerfile", Dockerfile=BASES[name])["told"]["base"] == BASE


@pytest.mark.parametrize("name", TORCHES)
def test_the_torch_build(imported, name):
    text, torch, suffix = TORCHES[name]
    result = imported("--from", "Dockerfile", Dockerfile=FROM + text)
    assert (result["told"]["torch"], result["told"].get("suffix")) == (torch, suffix)
    assert ("value-untold" in codes(result)) == (not torch[0].isdigit() or suffix == "?")
    assert "step-unread" not in codes(result)


@pytest.mark.parametrize("name", ARCHS)
def test_the_arch_list(imported, name):
    text, arch_list = ARCHS[name]
    assert imported("--from", "Dockerfile", Dockerfile=FROM + text)["told"].get("arch_list") == arch_list


@pytest.mark.parametrize(
    ("step", "python"),
    [
        ("apt-get install -y python3-pip", "3.10"),
        ("apt-get install -y python3-pip python3.11", "3.11"),
        ("apt-get install -y python3 && uv venv --python 3.12.4", "3.12"),
        ("apt-get install -y python3 && conda install numpy", None),
        ("python3.9 -m venv /venv", "3.9"),
    ],
)
def test_the_python(imported, step, python):
    assert imported("--from", "Dockerfile", Dockerfile=f"{FROM}RUN {step}")["told"].get("python") == python


@pytest.mark.parametrize(
    "step",
    [
        "git clone https://example.com/x && cd x && pip install -r requirements.txt",
        "sed -i s/2.5.1/2.6.0/ requirements.txt && pip install -r requirements.txt",
        "cat requirements.txt | xargs pip install",
        "pip install vllm",
        "pip install $EXTRA",
        "bash /tmp/fetched.sh",
        "pipenv install",
    ],
)
def test_a_step_that_may_replace_torch_is_never_passed_over(imported, step):
    dockerfile = f"{FROM}COPY . .\nRUN {PIN}\nRUN {step}"
    result = imported("--from", "Dockerfile", Dockerfile=dockerfile, requirements_txt="numpy")
    assert (result["verdict"], "step-unread" in codes(result)) == ("unknown", True)


def test_files_are_followed_through_the_build_context_and_nothing_is_run(cli, imported):
    result = imported(
        "--from",
        "docker/Dockerfile",
        docker__Dockerfile=f"{FROM}WORKDIR /app\nCOPY deps/ d/\nCOPY go.sh /bin\nRUN /bin/go.sh gpu",
        go_sh=f"#!/bin/sh\ntouch {cli.folder}/ran\ncd d\npip install -r $1.txt\n",
        deps__gpu_txt=f"-r base.txt\n--extra-index-url {INDEX}/cu118\n",
        deps__base_txt="-r gpu.txt\n# torch==1.0\ntorch==2.5.1\nnumpy<2\n",
    )
    origins = {value["key"]: (value["value"], value["origin"]) for value in result["values"]}
    assert origins["torch"] == ("2.5.1", "deps/base.txt:3")
    assert origins["suffix"] == ("cu118", "deps/gpu.txt:2")
    assert (result["packages"], result["verdict"]) == (["numpy<2"], "works")
    assert not (cli.folder / "ran").exists()


def test_poetry_in_a_builder(imported):
    result = imported(
        "--from",
        "Dockerfile",
        Dockerfile=f"{FROM}WORKDIR /app\nCOPY . .\nRUN poetry install\n{FROM}COPY --from=0 /app /app",
        pyproject_toml='[tool.poetry.dependencies]\ntimm = "^1.0"',
        poetry_lock='[[package]]\nname = "timm"\nversion = "1.0.9"\n'
        '[[package]]\nname = "torch"\nversion = "2.8.0"',
    )
    assert (result["told"]["torch"], result["told"]["suffix"], result["packages"]) == (
        "2.8.0",
        "cu128",
        ["timm==1.0.9"],
    )


def test_build_arguments_target_and_platform(cli, imported):
    text = "ARG IMAGE\nFROM --platform=linux/arm64 $IMAGE AS gpu\n"
    text += f"ARG T=2.4.0\nRUN pip install torch==$T+cu128\n{FROM}"
    assert imported("--from", "Dockerfile", "--target", "gpu", Dockerfile=text)["told"]["base"] == "?"
    told = imported(
        "--from", "Dockerfile", "--target", "gpu", f"--build-arg=IMAGE={BASE}", "--build-arg=T=2.7.0"
    )["told"]
    assert told == {"base": BASE, "platform": "linux/arm64", "torch": "2.7.0", "suffix": "cu128"}
    assert 'did you mean "gpu"' in cli("init", "--dry-run", "--from", "Dockerfile", "--target", "gup").err


def test_a_dockerfile_that_names_no_torch_is_not_said_to_work(imported):
    assert imported("--from", "Dockerfile", Dockerfile=FROM + "RUN ./setup")["verdict"] == "unknown"
