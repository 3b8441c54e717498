"""Prints this host's GPUs and driver as JSON, read through cuda-python.

It runs as a process of its own: a sick GPU can hang these calls, and cuInit in the caller's process would
break every child that it later forks.
"""

# Optional modules are imported where they are used.
# ruff: noqa: PLC0415

import json
import sys
from contextlib import suppress
from typing import Any


def through_nvml() -> dict[str, Any]:
    """Read the GPUs through NVML, which gives the fuller answer.

    cuda.bindings.nvml needs a recent cuda-bindings, and numpy.
    """
    from cuda.bindings import nvml

    nvml.init_v2()
    handles = map(nvml.device_get_handle_by_index_v2, range(nvml.device_get_count_v2()))
    return {
        "driver": nvml.system_get_driver_version(),
        "cuda": nvml.system_get_cuda_driver_version(),
        "gpus": [_nvml_gpu(nvml, handle) for handle in handles],
    }


def _nvml_gpu(nvml: Any, handle: int) -> dict[str, Any]:
    major, minor = nvml.device_get_cuda_compute_capability(handle)
    gpu = {"name": nvml.device_get_name(handle), "compute_capability": f"{major}.{minor}"}
    # Older drivers lack these two calls, and most GPUs lack MIG.
    with suppress(Exception):
        gpu["memory_mib"] = nvml.device_get_memory_info_v2(handle).total // 2**20

    with suppress(Exception):
        gpu["mig"] = bool(nvml.device_get_mig_mode(handle)[0])
    if gpu.get("mig"):
        gpu["mig_devices"] = []
        for slot in range(nvml.device_get_max_mig_device_count(handle)):
            with suppress(nvml.NvmlError):
                name = nvml.device_get_name(nvml.device_get_mig_device_handle_by_index(handle, slot))
                gpu["mig_devices"].append(name.rpartition(" ")[2])
    return gpu


def through_driver_api() -> dict[str, Any]:
    """Read the GPUs through the driver API.

    It knows neither the kernel driver's version nor a card's whole memory, and sees one MIG instance.
    """
    from cuda.bindings import driver

    def call(name: str, *arguments: object) -> Any:
        status, *values = getattr(driver, name)(*arguments)
        if status != driver.CUresult.CUDA_SUCCESS:
            raise RuntimeError(f"{name} gave {status.name}")
        return values[0] if values else None

    def gpu(number: int) -> dict[str, Any]:
        device = call("cuDeviceGet", number)
        attributes = driver.CUdevice_attribute
        major = call("cuDeviceGetAttribute", attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
        minor = call("cuDeviceGetAttribute", attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
        name, _, profile = call("cuDeviceGetName", 256, device).split(b"\0")[0].decode().partition(" MIG ")
        mig = {"mig": True, "mig_devices": [profile.strip()]} if profile else {}
        return {"name": name.strip(), "compute_capability": f"{major}.{minor}", **mig}

    call("cuInit", 0)
    gpus = [gpu(number) for number in range(call("cuDeviceGetCount"))]
    return {"cuda": call("cuDriverGetVersion"), "gpus": gpus}


def read() -> dict[str, Any]:
    problems = []
    for way in (through_nvml, through_driver_api):
        try:
            return way()
        except Exception as problem:
            problems.append(str(problem))
    return {"problem": problems[-1]}


if __name__ == "__main__":
    json.dump(read(), sys.stdout)
