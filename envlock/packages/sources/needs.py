"""What a source's build needs, as far as its files show."""

import re
import tomllib
from collections.abc import Collection
from pathlib import PurePosixPath
from typing import NamedTuple

from envlock.model.extensions import Language
from envlock.model.requirement import requirement_name
from envlock.requirements.metadata import Metadata

_COMPILED = {".c", ".cc", ".cpp", ".cxx", ".pyx", ".cu", ".f", ".f90", ".i"}
_CALLS_NVCC = r"CUDAExtension|\bnvcc\b|CUDA_HOME|CUDAToolkit|(?i:LANGUAGES[^)]*CUDA|enable_language\(CUDA)"
_COMPILES = (
    r"Extension\b|ext[_-]modules|build_ext|cythonize|cffi_modules|scikit[_-]build|skbuild|mesonpy|\bcmake\b"
)
# What setup.py imports without declaring it, and the package that has it.
_UNDECLARED = {
    "Cython": "cython",
    "numpy": "numpy",
    "packaging": "packaging",
    "pip": "pip",
    "pkg_resources": "setuptools<82",
    "psutil": "psutil",
    "pybind11": "pybind11",
    "setuptools": "setuptools",
    "setuptools_scm": "setuptools-scm",
    "wheel": "wheel",
}
# These back ends ask for their programs only when they run.
_ASKED_LATE = {
    "meson-python": ("ninja", "patchelf"),
    "scikit-build": ("cmake", "ninja"),
    "scikit-build-core": ("cmake", "ninja"),
}


class BuildNeeds(NamedTuple):
    """`vendor_index` is set for a source that holds no code, and only downloads a wheel from there."""

    language: Language
    imports_torch: bool
    tools: tuple[str, ...]
    needs_rust: bool = False
    vendor_index: str | None = None


def build_needs(metadata: Metadata, files: Collection[str]) -> BuildNeeds:
    declared = {requirement_name(text) for text in metadata.build_requires}
    tools = {*metadata.build_requires}
    tools |= {_UNDECLARED[module] for module in metadata.setup_imports if module in _UNDECLARED}
    tools |= {program for name in declared for program in _ASKED_LATE.get(name, ())}

    language = _language(metadata, files)
    uses_torch = language != "python" and re.search(r"\btorch\b", metadata.scripts.get("setup.py", ""))
    return BuildNeeds(
        language=language,
        imports_torch=bool(uses_torch) or "torch" in (*declared, *metadata.setup_imports),
        tools=tuple(sorted(tools)),
        needs_rust=bool(declared & {"maturin", "setuptools-rust"}),
        vendor_index=_vendor_index(metadata),
    )


def _language(metadata: Metadata, files: Collection[str]) -> Language:
    """Return what a source's build compiles: Python alone, C or CUDA.

    Many projects ship C files that nothing compiles, so the build's own scripts must speak of it too.
    """
    suffixes = {PurePosixPath(name).suffix.lower() for name in files}
    scripts = "\n".join(text for name, text in metadata.scripts.items() if name != "Makefile")
    if ".cu" in suffixes and re.search(_CALLS_NVCC, scripts):
        return "cuda"
    if suffixes & _COMPILED and re.search(_COMPILES, scripts):
        # C++ that calls torch's CUDA side needs the toolkit's headers, though it has no kernels.
        calls_cuda = re.search(r"\btorch\b", scripts) and re.search("(?i)cuda", scripts)
        return "cuda" if ".cu" in suffixes or calls_cuda else "c"
    return "c" if re.search(r"\b(?:ext_modules|cffi_modules)\s*=", scripts) else "python"


def _vendor_index(metadata: Metadata) -> str | None:
    tools = tomllib.loads(metadata.scripts.get("pyproject.toml", "")).get("tool", {})
    if url := tools.get("wheel_stub", {}).get("index_url"):
        return str(url)
    # Older placeholders run pip from their setup.py, or only fail with advice.
    has_stub = any(requirement_name(text) == "nvidia-stub" for text in metadata.build_requires)
    if has_stub or re.search(r"NVIDIA_PIP_INDEX_URL|ERROR\.txt", metadata.scripts.get("setup.py", "")):
        return metadata.advised_index or "URL"
    return None
