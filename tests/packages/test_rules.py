"""`check --package`, offline. The expected codes are model-labelled."""

import shlex

import pytest

from tests.rules.test_public_reports import mended

FAILS = [
    ("--torch 2.10.0+cu130 --package torchaudio==2.11.*", "companion-mismatch"),
    ("--suffix cu118 --package torchaudio==2.0.2+cu117", "companion-mismatch"),
    ("--torch 2.15.0 --package torchaudio==2.11.0", "companion-mismatch"),
    ("--torch 2.5.1 --package torchvision==0.19.1", "companion-mismatch"),
    ("--torch 2.5.1+cu118 --package torchvision==0.20.1+cu121", "companion-mismatch"),
    ("--torch 2.5.1+cu124 --package torchvision==0.20.1+cpu", "companion-mismatch"),
    ("--torch 2.5.1 --package torchvision>=0.22", "companion-mismatch"),
    ("--torch 2.2.2 --package numpy==2.0.0", "numpy-too-new"),
    ("--torch 2.1 --package numpy>=2", "numpy-too-new"),
    ("--package onnxruntime-gpu==1.17.1 --package numpy==2.1.0", "numpy-too-new"),
    ("--gpu V100 --package flash-attn==2.6.0.post1", "package-needs-newer-gpu"),
    ("--gpu T4 --package flash_attn==2.5.8", "package-needs-newer-gpu"),
    ("--gpu P100 --package vllm==0.6.3", "package-needs-newer-gpu"),
    ("--gpu V100 --package xformers==0.0.31", "package-needs-newer-gpu"),
    ("--gpu V100 --package tensorrt==10.5.0", "package-needs-newer-gpu"),
    ("--gpu V100 --package cupy-cuda13x", "package-needs-newer-gpu"),
    ("--gpu B200 --package onnxruntime-gpu==1.32.0", "gpu-too-new"),
    ("--gpu 'RTX 5090' --package tensorflow==2.19.0", "gpu-too-new"),
    ("--gpu 'RTX 5090' --package xformers==0.0.30", "gpu-too-new"),
    ("--driver 470.182.03 --torch 2.2.2+cu118 --package triton==2.2.0", "driver-too-old"),
    ("--torch 2.6.0 --package flash-attn==2.8.0.post2", "package-torch-mismatch"),
    ("--torch 2.2.1 --package vllm==0.3.2", "package-torch-mismatch"),
    ("--torch 2.6.0 --package xformers==0.0.28.post3", "package-torch-mismatch"),
    ("--torch 2.9.1 --package torchcodec==0.7.0", "package-torch-mismatch"),
    ("--torch 2.5.1 --package triton==3.2.0", "package-torch-mismatch"),
    ("--torch 2.6.0 --package flash-attn==2.7.4+cu12torch2.5cxx11abiFALSE", "package-torch-mismatch"),
    (
        "--torch 2.6.0 --package flash_attn-2.7.4+cu12torch2.6cxx11abiTRUE-cp310-cp310-linux_x86_64.whl",
        "package-torch-mismatch",
    ),
    ("--torch 2.5.1 --package torch-scatter==2.1.2+pt24cu124", "package-torch-mismatch"),
    ("--torch 2.11.0+cu126 --package vllm==0.21.0", "package-cuda-mismatch"),
    ("--torch 2.1.2+cu118 --package xformers==0.0.23.post1", "package-cuda-mismatch"),
    ("--torch 2.8.0 --package onnxruntime-gpu==1.32.0", "package-cuda-mismatch"),
    ("--torch 2.7.0+cu128 --package bitsandbytes==0.45.0", "package-cuda-mismatch"),
    ("--torch 2.11.0 --package cupy-cuda12x", "package-cuda-mismatch"),
    ("--cuda 12.2 --package onnxruntime-gpu==1.16.3", "package-cuda-mismatch"),
    (
        "--image nvidia/cuda:12.4.1-base-ubuntu22.04 --package onnxruntime-gpu==1.20.0",
        "package-cuda-mismatch",
    ),
    ("--cuda 12.1 --package tensorflow==2.12.0", "package-cuda-mismatch"),
    ("--driver 550 --package onnxruntime-gpu==1.32.0", "driver-too-old"),
    ("--torch 2.11.0 --package jax[cuda12]", "cudnn-conflict"),
    ("--torch 2.11.0 --package tensorflow[and-cuda]==2.20.0", "cudnn-conflict"),
    ("--torch 2.3.1 --package onnxruntime-gpu==1.19.0", "cudnn-conflict"),
    ("--torch 2.8.0 --package nvidia-cudnn-cu12==9.1.0.70", "cudnn-conflict"),
    ("--torch 2.11.0 --package nvidia-cudnn-cu12", "cudnn-conflict"),
    ("--torch 2.8.0 --package nvidia-nccl-cu12==2.30.7", "nccl-conflict"),
    ("--torch 2.8.0 --package nvidia-nccl-cu12==2.18.1", "loader-undefined-symbol"),
    ("--torch 2.7.0+cu128 --package nvidia-nvjitlink-cu12==12.4.127", "loader-undefined-symbol"),
    ("--torch 2.12.0+cu132 --package torchaudio==2.11.0", "companion-mismatch"),
    ("--torch 2.6.0 --package jax[cuda12]==0.6.0", "cudnn-conflict"),
    ("--torch 2.5.1 --package tensorflow[and-cuda]==2.19.0", "cudnn-conflict"),
    ("--gpu 'RTX 5090' --package vllm==0.7.3", "gpu-too-new"),
    ("--package vllm==0.6.3 --package xformers==0.0.30", "package-torch-mismatch"),
    ("--package tensorflow==2.15.0 --package numpy==2.0.2", "numpy-too-new"),
    ("--gpu GB10 --package triton==3.5.0", "jit-compiler-too-old"),
    ("--gpu 'RTX 5080' --package cupy-cuda11x", "jit-compiler-too-old"),
    ("--gpu 'RTX 5080' --toolkit 12.6 --package cupy-cuda12x", "jit-compiler-too-old"),
    ("--gpu 'RTX 5080' --package jax[cuda12]==0.4.30", "jit-compiler-too-old"),
    ("--gpu 'RTX 5090' --driver 570 --package vllm==0.13.0", "ptx-newer-than-driver"),
    ("--gpu 'RTX 5090' --torch 2.7.0+cu128 --package vllm==0.9.1", "gpu-too-new"),
    ("--gpu GH200 --package tensorflow==2.18.0", "cpu-only-wheel"),
    ("--gpu 'RTX 5090' --package tensorrt==10.3.0", "gpu-too-new"),
    ("--python 3.10 --package jax[cuda13]==0.8.0", "no-wheel"),
    ("--torch 2.4.0 --package torchtext==0.18.0", "package-torch-mismatch"),
    ("--torch 2.13.0+cu132 --package torchaudio==2.11.0+cu132", "no-wheel"),
    ("--toolkit 12.1 --package onnxruntime-gpu==1.16.2", "package-cuda-mismatch"),
    ("--image nvidia/cuda:12.2.2-cudnn8-runtime-ubuntu22.04 --package tensorflow==2.18.0", "cudnn-conflict"),
    ("--toolkit 12.4 --package tensorflow==2.13.1", "package-cuda-mismatch"),
    ("--toolkit 11.6 --package bitsandbytes==0.40.2", "package-cuda-mismatch"),
    ("--gpu P40 --torch 2.3.0 --package triton", "package-needs-newer-gpu"),
    ("--gpu P40 --package tensorrt==10.0.1", "package-needs-newer-gpu"),
    ("--torch 2.3.0 --package flash-attn==2.5.7", "package-torch-mismatch"),
    ("--platform arm64 --package onnxruntime-gpu==1.23.2", "no-wheel"),
    ("--glibc 2.17 --package onnxruntime-gpu==1.20.2", "no-wheel"),
    ("--python 3.11 --package torchvision==0.14.1+cu117", "no-wheel"),
    ("--torch 2.5.1 --python 3.13 --package torchvision", "no-wheel"),
]
WORKS = [
    "--gpu 'GTX 1050' --torch 2.4.1+cu121 --package torchvision==0.19.1 --package torchaudio==2.4.1",
    "--driver 470 --torch 2.4.1+cu118 --package torchvision==0.19.1 --package torchaudio==2.4.1",
    "--torch 2.5.1+cu121 --package torchvision==0.20.1+cu124",
    "--torch 2.16.0 --package torchvision==0.29.1 --package torchaudio==2.11.1",
    "--torch 2.3.0+cu121 --package numpy==2.0.0rc1",
    "--torch 2.2.2 --package numpy<2",
    "--gpu T4 --package flash-attn==1.0.9",
    "--gpu A100 --torch 2.6.0+cu126 --package flash-attn==2.7.4+cu12torch2.6cxx11abiTRUE",
    "--torch 2.4.0 --package vllm==0.6.3 --package xformers==0.0.27.post2 --package triton==3.0.0",
    "--gpu V100 --torch 2.4.0 --package xformers==0.0.27.post2 --package triton==3.0.0",
    "--torch 2.8.0 --package onnxruntime-gpu==1.22.0 --package jax[cuda12] --package cupy-cuda12x",
    "--torch 2.8.0+cu129 --package bitsandbytes==0.50.2",
    "--torch 2.8.0 --package nvidia-cudnn-cu12==9.10.2.21 --package nvidia-nccl-cu12>=2.20",
    "--image nvidia/cuda:12.4.1-cudnn-runtime-ubuntu22.04 --package onnxruntime-gpu==1.20.0",
    "--torch 2.11.0+cu128 --package torchaudio==2.11.0",
    "--gpu H100 --driver 570 --package vllm==0.13.0",
    "--torch 2.1.0 --package vllm==0.2.2",
    "--gpu 'RTX 5090' --driver 570 --package vllm==0.13.0+cu128",
    "--gpu 'RTX 5090' --toolkit 12.8 --package cupy-cuda12x",
    "--torch 2.6.0 --package jax[cuda12]==0.5.3 --package nvidia-cudnn-cu12 --package triton",
    "--torch 2.6.0 --package jax[cuda12]",
    "--torch 2.8.0 --toolkit 13.0 --package onnxruntime-gpu==1.32.0",
    "--torch 2.8.0 --python 3.12 --package flash-attn==2.8.3",
    "--torch 2.10.0 --toolkit 12.8 --builds-extension --package flash-attn==2.8.3",
    "--torch 2.9.0+cu128 --platform arm64 --package xformers==0.0.33.post1+cu128",
]


def check(cli, flags):
    return cli("check", "--json", *shlex.split(flags))


@pytest.mark.parametrize(("flags", "code"), FAILS)
def test_fails(cli, flags, code):
    ran = check(cli, flags)
    assert code in ran.codes("error")
    assert ran.json["repairs"]
    for repair in ran.json["repairs"]:
        assert cli("check", "--json", *mended(shlex.split(flags), repair["changes"])).codes("error") == []


@pytest.mark.parametrize("flags", WORKS)
def test_works(cli, flags):
    ran = check(cli, flags)
    assert ran.json["verdict"] == "works", ran.json["findings"]


@pytest.mark.parametrize("package", ["mystery==1.0", "vllm==99.0", "torchvision==0.99", "flash-attn==2.7.4"])
def test_what_the_catalog_does_not_know_is_not_called_working(cli, package):
    ran = check(cli, f"--torch 2.8.0 --package {package}")
    assert (ran.code, ran.codes("warning")) == (4, ["package-unknown"])


@pytest.mark.parametrize(
    "stack",
    [
        "2.10.0",
        "2.7.1+cu118",
        "2.8.0 --glibc 2.31",
        "2.8.0 --image python:3.12",
        "2.8.0+cu129 --platform arm64",
    ],
)
def test_flash_attn_is_unknown_where_it_has_no_wheel_to_download(cli, stack):
    assert check(cli, f"--torch {stack} --package flash-attn==2.8.3").code == 4


@pytest.mark.parametrize(
    ("flags", "taken", "code"),
    [
        ("--torch 2.8.0 --package torchaudio", "torchaudio 2.11.0", 1),
        ("--torch 2.5.1+cu121 --package torchaudio", "torchaudio 2.5.1", 0),
        ("--torch 2.8.0 --package torchvision", "torchvision 0.23.0", 0),
        ("--torch 2.2.2 --python 3.10 --package numpy", "numpy 2.2.6", 1),
        ("--torch 2.2.2 --python 3.8 --package numpy", "numpy 1.24.4", 0),
        ("--driver 550 --package onnxruntime-gpu<1.28", "onnxruntime-gpu 1.27.0", 1),
        ("--driver 550 --python 3.9 --package onnxruntime-gpu", "onnxruntime-gpu 1.19.2", 0),
        ("--gpu 'RTX 5090' --package vllm==0.7.3", "torch 2.5.1+cu124", 1),
        ("--driver 470 --package torchvision==0.19.1+cu118", "torch 2.4.1+cu118", 0),
        ("--suffix cu121 --package torchvision==0.21.0", "torch 2.6.0+cu121", 1),
        ("--gpu T4 --package flash-attn", "flash-attn >=2", 1),
    ],
)
def test_what_is_left_open_is_judged_by_what_an_installer_takes(cli, flags, taken, code):
    ran = check(cli, flags)
    (note,) = (
        finding["message"] for finding in ran.json["findings"] if finding["code"] == "installer-choice"
    )
    assert (ran.code, note.endswith(f"takes: {taken}")) == (code, True), note


@pytest.mark.parametrize("package", ["tensorflow==2.15.0", "bitsandbytes==0.44.1"])
def test_a_package_whose_cuda_predates_the_gpu_is_not_called_working(cli, package):
    assert "unknown-archs" in check(cli, f"--gpu 'RTX 5090' --package {package}").codes("warning")
    assert "unknown-archs" not in check(cli, f"--gpu 'RTX 4090' --package {package}").codes()


def test_with_torch_left_open_a_range_that_admits_a_misfit_warns(cli):
    ran = check(cli, "--suffix cu118 --package onnxruntime-gpu")
    assert (ran.code, ran.codes("warning")) == (0, ["package-range-too-wide"])


def test_the_fix_is_a_release_that_passes(cli):
    (finding,) = check(cli, "--torch 2.5.1 --package vllm==0.6.3").json["findings"]
    assert "vllm==0.7.3" in finding["fix"]
    assert check(cli, "--torch 2.5.1 --package vllm==0.7.3").code == 0


@pytest.mark.parametrize(
    "table", ["package_limits", "package_releases", "package_wheels", "package_downloads", "torch_cxx_abi"]
)
def test_every_fact_has_a_source(facts, table):
    assert facts.rows(table) and all(row["source"] for row in facts.rows(table))
