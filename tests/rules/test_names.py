import pytest

from envlock.rules.names.gpus import candidates, find_gpu
from envlock.rules.names.images import describe_image


@pytest.mark.parametrize(
    ("name", "capability"),
    [
        ("A100-80GB", "8.0"),
        (" a100  80 GB ", "8.0"),
        ("8x H100 SXM", "9.0"),
        ("sm_80", "8.0"),
        ("8.6", "8.6"),
        ("RTX4090", "8.9"),
        ("1080Ti", "6.1"),
        ("GRID A100D-4C", "8.0"),
        ("NVIDIA H100 80GB HBM3 MIG 1g.10gb", "9.0"),
        ("nvidia-tesla-t4", "7.5"),
        ("p4d.24xlarge", "8.0"),
        ("Standard_NC24ads_A100_v4", "8.0"),
        ("GeForce RTX 208...", "7.5"),
        ("Hopper", "9.0"),
        ("Nvidia RTX 4060 mobile", "8.9"),
        ("A6000 Ada", "8.9"),
        ("V100-32", "7.0"),
        ("gtx3090", "8.6"),
        ("8xH100", "9.0"),
        ("4 x A100s", "8.0"),
        ("DGX Spark GB10", "12.1"),
        ("GB10 Blackwell", "12.1"),
        ("Quadro RTX A6000", "8.6"),
        ("RTX 4000 Turing", "7.5"),
        ("ASUS RTX 3080 Ti OC", "8.6"),
        ("RTX 4090 Blackwell", "None"),
        ("Radeon 3090", "None"),
        ("RTX 5000", "None"),
        ("TITAN X", "None"),
        ("Blackwell", "None"),
        ("NVIDIA GeForce ...", "None"),
        ("NVIDIA Graphics Device", "None"),
    ],
)
def test_gpu_names(facts, name, capability):
    assert str(find_gpu(name, facts).capability) == capability


def test_no_name_in_the_catalog_is_taken_for_another_generation(facts):
    assert all(find_gpu(gpu.name, facts).capability in (gpu.capability, None) for gpu in facts.gpus)
    assert all(candidates(row["gpu"], facts) for row in facts.rows("cloud_instances"))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "nvidia/cuda:12.4.1-cudnn-runtime-ubuntu22.04",
            {"cuda": "12.4.1", "cudnn": "True", "glibc": "2.35"},
        ),
        ("mirror.example/nvidia/cuda:12.6.3-base-ubi9", {"status": "supported", "variant": "base"}),
        ("nvidia/cuda:12.1-devel-ubuntu22.04", {"status": "missing"}),
        ("nvidia/cuda:11.8.0-base-ubuntu24.04", {"status": "missing"}),
        ("nvidia/cuda:12.4.0-cudnn-devel-ubuntu22.04", {"status": "missing"}),
        ("nvidia/cuda", {"status": "missing"}),
        ("nvidia/cuda:13.5.1-base-ubuntu24.04", {"status": "unknown", "gates": "None"}),
        ("nvidia/cuda:12.9.2-devel-ubuntu22.04", {"origin": "catalog", "variant": "devel"}),
        ("nvidia/cuda:12.9.2-devel-ubi9", {"origin": "declared"}),
        ("pytorch/pytorch:2.4.0-cuda12.1-cudnn9-devel", {"cuda": "12.1", "variant": "devel"}),
        ("python:3.12-slim-bookworm", {"python": "3.12", "glibc": "2.36", "gates": "()"}),
        ("ubuntu:jammy", {"distro": "ubuntu22.04"}),
        ("registry.example/team/base:1", {"origin": "declared", "gates": "None"}),
    ],
)
def test_image_names(facts, name, expected):
    base = describe_image(name, "linux/amd64", facts)
    assert {key: str(getattr(base, key)) for key in expected} == expected
