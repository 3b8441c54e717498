"""What ties a lock's packages to NVIDIA."""

from envlock.model.extensions import Extension, Extensions
from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage, PackageFacts
from envlock.model.versions import Dotted
from envlock.rules.portability import portability_of


def test_each_package_is_sorted_by_how_it_reaches_the_gpu(facts):
    required_by = {
        "torch": ("kernels", "linked", "trainer"),
        "triton": ("torch", "kernels"),
        "nvidia-cublas": ("torch",),
        "nvidia-ml-py": ("monitor",),
        **dict.fromkeys(("cupy-cuda13x", "kernels", "linked", "built", "monitor", "trainer", "six"), ()),
    }
    lock = Lock(
        inputs="",
        driver_floor=Dotted("580"),
        base_image="base:1",
        packages={
            name: LockedPackage("1", "pypi", "a.whl", "", via=via) for name, via in required_by.items()
        },
        audit=(PackageFacts("linked", needs=("libcudnn.so.9",)), PackageFacts("built", cuda=Dotted("13.0"))),
        extensions=Extensions(sources=(Extension("ops", "./ops"), Extension("plain", "./c", language="c"))),
    )

    found = portability_of(lock, facts)

    assert dict(found.cuda) == {
        "built": "it holds code that is built with CUDA",
        "cupy-cuda13x": "it is one of NVIDIA's libraries, or a binding of them",
        "linked": "it links libcudnn.so.9",
        "monitor": "it requires nvidia-ml-py",
        "ops": "it is compiled with nvcc",
    }
    assert (found.triton, found.torch_only) == (("kernels",), ("trainer",))
