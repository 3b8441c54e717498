"""What `check` makes of a stack that names only some of its parts."""

import shlex

import pytest


def check(cli, flags):
    return cli("check", "--json", *shlex.split(flags))


def test_a_cpu_build_that_is_asked_for_fails_only_beside_something_for_a_gpu(cli):
    alone = check(cli, "--torch 2.7.1+cpu --package torchvision==0.22.1+cpu")
    assert (alone.code, alone.codes("warning")) == (0, ["cpu-only-wheel"])
    for more in ("--gpu T4", "--driver 570", "--cuda 12.6", "--builds-extension"):
        assert "cpu-only-wheel" in check(cli, f"--torch 2.7.1+cpu {more}").codes("error")


def test_a_cpu_build_needs_companions_that_are_built_and_named_to_match(cli):
    assert "companion-mismatch" in check(cli, "--torch 2.7.1+cpu --package torchaudio==2.7.1").codes("error")

    arm = "--torch 2.7.1+cpu --platform arm64 --package torchvision==0.22.1"
    assert check(cli, f"{arm}+cpu").codes("error") == ["no-wheel"]
    assert check(cli, arm).codes("error") == []


def test_a_cuda_whose_images_differ_in_their_gates_fails_only_if_none_starts(cli):
    assert check(cli, "--gpu V100 --driver 460 --cuda 11.4.3").json["verdict"] == "unknown"
    for flags in ("--gpu V100 --image nvidia/cuda:11.4.3-base-ubuntu20.04", "--gpu 'RTX 3090' --cuda 11.4.3"):
        assert "container-requirement" in check(cli, f"--driver 460 {flags}").codes("error")


def test_the_gates_of_cuda_10_are_known(cli):
    assert "container-requirement" in check(cli, "--driver 410.48 --cuda 10.2 --gpu 'GTX 1080'").codes(
        "error"
    )
    assert check(cli, "--driver 440.33 --cuda 10.2").code == 0


@pytest.mark.parametrize(
    "flags",
    [
        "--gpu 'RTX 2080 Ti' --package vllm==0.4.0",
        "--gpu H100 --torch 2.8.0 --package stranger==1.0+cu128torch2.8",
        "--gpu GH200 --torch 2.11.0 --package vllm==0.21.0",
    ],
)
def test_kernels_that_the_catalog_does_not_list_are_not_called_working(cli, flags):
    ran = check(cli, flags)
    assert ran.json["verdict"] == "unknown"
    assert "package-code-unread" in ran.codes("warning")
