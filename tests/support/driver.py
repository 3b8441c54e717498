"""A stand-in for NVIDIA's driver, for tests with no GPU."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.tools import need_tool


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    """Makes a driver's folder that holds the stand-in libcuda, as `driver(SM=80, FAULT="hang")`."""

    def make(**macros):
        folder = tmp_path_factory.mktemp("driver")
        folder.chmod(0o755)
        (folder / "lib64").mkdir()
        values = {
            "DRIVER": "580.95.05",
            "GPU": "NVIDIA H100 80GB HBM3",
            "SM": 90,
            "INIT": 0,
            "FAULT": "",
            **macros,
        }
        flags = [f"-D{name}={json.dumps(value)}" for name, value in values.items()]
        target, source = folder / "lib64" / "libcuda.so.1", Path(__file__).with_name("libcuda.c")
        subprocess.run([need_tool("gcc"), "-shared", "-fPIC", *flags, "-o", target, source], check=True)
        shutil.copy(target, target.with_name("libnvidia-ml.so.1"))
        return folder

    return make
