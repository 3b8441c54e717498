"""Each rule, through `check`."""

import shlex

import pytest

from tests.rules.test_public_reports import mended

FAILS = [
    ("--gpu MI300X --torch 2.8.0", "not-nvidia"),
    ("--gpu GH200 --platform linux/amd64 --torch 2.11.0", "platform-mismatch"),
    ("--gpu V100 --driver 590", "driver-too-new"),
    ("--gpu K80 --driver 525", "driver-too-new"),
    ("--gpu B200 --driver 550", "driver-too-old"),
    ("--driver 450.51.05 --torch 2.0.1", "driver-too-old"),
    ("--gpu A100 --driver 535 --torch 2.8.0 --compat strict", "driver-too-old"),
    ("--gpu A100 --driver 535 --torch 2.11.0 --cuda 13.0 --compat minor", "driver-too-old"),
    ("--gpu A100 --driver 545 --image nvidia/cuda:12.6.3-base-ubuntu24.04", "container-requirement"),
    ("--gpu 'RTX 3090' --driver 535 --cuda 12.4 --torch 2.6.0", "forward-compat-unsupported"),
    ("--gpu 'GTX 1080 Ti' --torch 2.8.0+cu128", "gpu-dropped"),
    ("--gpu V100 --suffix cu130", "gpu-dropped"),
    ("--gpu V100 --cuda 13.0", "gpu-dropped"),
    ("--gpu 'Jetson AGX Orin' --torch 2.11.0", "gpu-not-covered"),
    ("--gpu H100 --torch 1.13.1", "gpu-too-new"),
    ("--gpu A100 --suffix cu102", "gpu-too-new"),
    ("--gpu 'RTX 3090' --torch 1.5.1", "gpu-too-new"),
    ("--toolkit 11.5 --gcc 11.3 --builds-extension", "gcc-too-new"),
    ("--torch 2.8.0 --toolkit 12.8 --gcc 14 --glibc 2.41 --builds-extension", "glibc-too-new"),
    ("--torch 2.7.0 --image amazonlinux:2", "no-wheel"),
    ("--torch 2.7.0 --image nvidia/cuda:11.8.0-base-centos7", "no-wheel"),
    ("--torch 1.11.1+cu113", "no-wheel"),
    ("--gpu T4 --toolkit 8.0 --builds-extension", "nvcc-unsupported-arch"),
    ("--gpu 'RTX 3090' --torch 1.6.0 --builds-extension", "unknown-cuda-arch"),
    ("--gpu T4 --torch 1.8.0", "gpu-not-covered"),
    ("--driver 418.67 --torch 1.9.0", "driver-too-old"),
    ("--gpu 'RTX 3090' --toolkit 10.1 --builds-extension", "nvcc-unsupported-arch"),
    ("--torch 2.8.0+cu128 --platform arm64", "no-wheel"),
    ("--gpu 'RTX 5090' --torch 2.7.0.dev20250101+cu126", "gpu-too-new"),
    (
        "--gpu 'RTX 4090' --driver 535 --image pytorch/pytorch:2.8.0-cuda12.8-cudnn9-devel",
        "container-requirement",
    ),
    ("--torch 2.4.0+cu121 --platform arm64", "no-wheel"),
    ("--torch 2.13.0+cu128", "no-wheel"),
    ("--torch 2.6.0+cu121", "no-wheel"),
    ("--torch 2.16.0+cu126", "no-wheel"),
    ("--torch 2.1.0 --python 3.12", "no-wheel"),
    ("--torch 2.6.0+cu126 --glibc 2.17", "no-wheel"),
    ("--torch 2.8.0 --image python:3.12-alpine", "no-wheel"),
    ("--torch 2.9.0 --image python:3.9-slim-bookworm", "no-wheel"),
    ("--gpu A100 --torch 2.8.0+cpu", "cpu-only-wheel"),
    ("--torch 2.8.0 --image python:3.12 --builds-extension", "no-nvcc"),
    ("--torch 2.8.0 --toolkit 12.8 --arch-list 8.0,9.0 --builds-extension", "unknown-cuda-arch"),
    ("--torch 2.16.0 --gpu B200 --arch-list 10.0f --builds-extension", "unknown-cuda-arch"),
    ("--torch 2.8.0 --toolkit 12.8 --arch-list Blackwell --builds-extension", "nvcc-unsupported-arch"),
    ("--torch 2.11.0 --toolkit 13.0 --arch-list '7.0 8.0' --builds-extension", "nvcc-unsupported-arch"),
    ("--gpu 'RTX 4090' --torch 2.0.1+cu118 --toolkit 11.5 --builds-extension", "nvcc-unsupported-arch"),
    ("--toolkit 12.1 --image ubuntu:24.04 --builds-extension", "gcc-too-new"),
    ("--gpu B200 --driver 550 --torch 2.4.0 --python 3.13 --cuda 11.8 --builds-extension", "gpu-too-new"),
]
WORKS = [
    ("--gpu A100 --driver 525 --suffix cu124", "minor-compat"),
    ("--gpu A100 --driver 535 --torch 2.11.0 --cuda 13.0", "forward-compat"),
    ("--gpu A100 --driver 580 --torch 2.11.0 --cuda 12.6", "base-major-mismatch"),
    ("--gpu 'RTX 4090' --torch 1.13.1", "jit-compiler-too-old"),
    ("--gpu H100 --driver 570 --toolkit 12.8 --arch-list 8.0+PTX --builds-extension", "ptx-only"),
    ("--image nvidia/cuda:12.4.0-base-ubuntu22.04", "image-eol"),
    ("--torch 2.10.0+cu129", "wheel-unconfirmed"),
]
UNKNOWN = [
    ("--gpu 'RTX 5000' --torch 2.8.0", "unknown-gpu"),
    ("--gpu H100 --torch 9.9.9", "unknown-torch"),
    ("--gpu 'RTX 5090' --torch 2.7.0.dev20250101+cu128", "unknown-torch"),
    ("--torch 2.9.1+cu129 --platform arm64", "unknown-torch"),
    ("--torch 2.16.0+cu135", "wheel-unconfirmed"),
    ("--gpu V100 --suffix cu128", "unknown-archs"),
    ("--gpu GH200 --torch 2.12.1+cu129", "unknown-archs"),
    ("--driver 550 --cuda 12.8", "unknown-brand"),
    ("--gpu 8.6 --driver 535 --cuda 12.6", "unknown-brand"),
    ("--gpu H100 --driver 580 --image nvidia/cuda:13.5.0-base-ubuntu26.04", "unknown-gate"),
    ("--gpu K80 --driver 470 --cuda 11.8", "forward-compat-unsupported"),
    ("--image registry.example/team/base:1 --driver 535", "image-unread"),
    ("--toolkit 8.0 --builds-extension", "unknown-toolkit"),
    ("--driver 700 --suffix cu140", "unknown-driver"),
]


@pytest.mark.parametrize(("cuda", "superseded"), [("13.0.2", True), ("13.0.3", False)])
def test_a_base_with_a_later_patch_is_noted(cli, cuda, superseded):
    ran = cli("check", "--image", f"nvidia/cuda:{cuda}-base-ubuntu24.04", "--json")
    assert ("image-superseded" in ran.codes("note")) == superseded


@pytest.mark.parametrize(("flags", "code"), FAILS)
def test_what_fails_is_refused_with_repairs_that_work(cli, flags, code):
    args = shlex.split(flags)
    ran = cli("check", *args, "--json")
    assert (ran.code, ran.json["verdict"]) == (1, "fails")
    assert code in ran.codes("error")
    assert ran.json["repairs"] or code == "not-nvidia"
    for repair in ran.json["repairs"]:
        assert cli("check", *mended(args, repair["changes"]), "--json").json["verdict"] == "works", repair


@pytest.mark.parametrize(("flags", "code"), WORKS)
def test_what_works_with_a_caveat(cli, flags, code):
    ran = cli("check", *shlex.split(flags), "--json")
    assert (ran.code, ran.json["verdict"]) == (0, "works")
    assert code in ran.codes()


@pytest.mark.parametrize(("flags", "code"), UNKNOWN)
def test_a_missing_fact_is_never_works(cli, flags, code):
    ran = cli("check", *shlex.split(flags), "--json")
    assert (ran.code, ran.json["verdict"]) == (4, "unknown")
    assert code in [finding["code"] for finding in ran.json["findings"] if finding["undecided"]]


def test_it_says_how_each_gpu_runs_and_what_it_did_not_check(cli):
    out = cli("check", "--gpu", "A100", "--gpu", "L4", "--gpu", "P100", "--torch", "2.8").out
    assert "torch 2.8.0+cu128" in out
    assert "A100 (sm_80)  torch runs natively (sm_80)" in out
    assert "L4 (sm_89)    torch runs on compatible code (sm_86)" in out
    assert "P100 (sm_60)  torch does not run" in out
    assert "fix: use torch 2.8.0+cu126" in out
    assert "verdict: fails (not checked: driver, image, python, glibc, packages)" in out


@pytest.mark.parametrize(
    "flags",
    [
        "--driver 12.4",
        "--torch latest",
        "--suffix rocm6",
        "--torch 2.8.0+cu128 --suffix cu126",
        "--gpus A100",
    ],
)
def test_bad_flags_are_exit_2_with_a_fix(cli, flags):
    ran = cli("check", *flags.split())
    assert (ran.code, ran.out) == (2, "")
    assert "fix:" in ran.err
