"""What `solve` makes of extensions. No engine is needed."""

import io
import subprocess
import tarfile

import pytest

from envlock.locking.extensions import save_sources, sources_of
from envlock.model.errors import InputError, Refusal
from envlock.project import Project
from envlock.project.judging import open_locked
from envlock.system.settings import load_settings
from tests.support.images import succeed
from tests.support.tools import need_tool
from tests.support.wheels import make_wheel

pytestmark = pytest.mark.slow

SETUP = 'from setuptools import setup\nNAME = "Fast_Ops"\nsetup(name=NAME, version="0.3", {})\n'


@pytest.fixture
def lock_of(cli, index):
    for name in ("setuptools", "ninja", "einops", "wheel"):
        make_wheel(index.pypi, name, "80.0")

    def solve(*sources, build="", flags=(), code=0):
        locked = "".join(cli.file.read_text().partition("[lock]")[1:]) if cli.file.exists() else ""
        top = '[[pools]]\ngpus = ["H100"]\ndriver = "580"\n[torch]\nversion = "2.14.1+cu126"\n'
        cli.file.write_text(f"{top}[build]\nextensions = {list(sources)}\n{build}\n{locked}")
        solve.ran = cli("solve", "--no-registry", "--json", *flags)
        assert solve.ran.code == code, solve.ran.out
        return Project(cli.file).document.lock

    return solve


def make_sdist(folder, name, version, files):
    path = folder / f"{name}-{version}.tar.gz"
    with tarfile.open(path, "w:gz") as tar:
        for member, text in files.items():
            info = tarfile.TarInfo(f"{name}-{version}/{member}")
            info.size = len(text)
            tar.addfile(info, io.BytesIO(text.encode()))
    return path


def git(folder, *args):
    command = [
        need_tool("git"),
        "-C",
        folder,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        *args,
    ]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


@pytest.mark.parametrize(("in_image", "in_build"), [("59.5.0", "80.0"), ("69.0", "69.0")])
def test_a_build_shares_the_images_setuptools_unless_it_needs_distutils(
    cli, index, lock_of, in_image, in_build
):
    make_wheel(index.pypi, "setuptools", in_image)
    cli.write(SETUP.format(f'install_requires=["setuptools=={in_image}"]'), "ops/setup.py")

    lock = lock_of("ops/")

    assert lock.packages["setuptools"].version == in_image
    assert lock.extensions.tools_of(lock.extensions.sources[0])["setuptools"].version == in_build


def test_a_local_project_is_locked_by_content_with_its_requirements(cli, lock_of):
    cli.write(SETUP.format('install_requires=["torch", "einops"], setup_requires=["ninja"]'), "ops/setup.py")
    kernel = cli.write("// kernel", "ops/kernel.cu")

    lock = lock_of("ops/")

    (extension,) = lock.extensions.sources
    assert (extension.name, extension.source, extension.version) == ("fast-ops", "./ops", "0.3")
    assert set(lock.extensions.requires) == {"setuptools", "ninja", "sympy"}
    assert "einops" in lock.packages
    assert not {"ninja", "setuptools"} & set(lock.packages)
    assert (lock.base.variant, lock.builder.variant) == ("base", "devel")
    for product in ("build/temp/kernel.o", "fast_ops.egg-info/PKG-INFO", "__pycache__/a.pyc", ".git/HEAD"):
        cli.write("left by a build in place", f"ops/{product}")
    kernel.chmod(0o600)
    assert lock_of("ops/") == lock

    kernel.write_text("// another kernel")

    assert "extension-changed" in cli("solve", "--check", "--json").codes("error")
    assert cli("build", "--prepare", "context", "--json").codes() == ["extension-changed"]
    assert lock_of("ops/").extensions.sources[0].sha256 != extension.sha256


def test_a_project_around_the_lock_file_is_not_changed_by_envlocks_own_files(cli, lock_of):
    cli.write(SETUP.format(""), "setup.py")
    lock = lock_of(".")

    succeed(cli, "render")
    succeed(cli, "render", "--out", "docker")

    assert lock_of(".") == lock


def test_the_arch_list_is_rendered_for_torch_cmake_and_nvcc(cli, lock_of):
    cli.write(SETUP.format(""), "ops/setup.py")
    lock = lock_of("./ops", build='arch_list = "sm_80, 9.0+ptx"\nenv = { MAX_JOBS = 4 }')

    succeed(cli, "render")

    stages = (cli.folder / "Dockerfile").read_text().split("\nFROM ")
    (builder,) = (stage for stage in stages if f"{lock.builder.image} AS builder" in stage)
    for setting in (
        'TORCH_CUDA_ARCH_LIST="8.0;9.0+PTX"',
        'CUDAARCHS="80-real;90',
        "arch=compute_80,code=sm_80",
    ):
        assert setting in builder
    assert 'MAX_JOBS="4"' in builder
    assert "MAX_JOBS" not in stages[-1]


def test_an_arch_list_that_leaves_out_the_pool_is_refused(cli, lock_of):
    cli.write(SETUP.format(""), "ops/setup.py")
    assert lock_of("./ops", build='arch_list = "8.0"', code=1) is None
    assert "sm_90" in lock_of.ran.out


def test_an_sdist_stays_at_its_version_until_it_is_freed(cli, index, lock_of):
    files = {"setup.py": "from wheel.bdist_wheel import bdist_wheel\n"}
    for version in ("2.7", "2.8", "3.0rc1"):
        info = (
            f'Name: flash_attn\nVersion: {version}\nRequires-Dist: einops\nRequires-Dist: x; extra == "y"\n'
        )
        make_sdist(index.pypi, "flash_attn", version, {**files, "PKG-INFO": info})
    lock = lock_of("flash-attn")
    make_sdist(index.pypi, "flash_attn", "2.9", files)

    assert lock.extensions.sources[0].file == "flash_attn-2.8.tar.gz"
    assert "einops" in lock.packages
    assert "wheel" in lock.extensions.requires
    assert lock_of("flash-attn") == lock
    assert lock_of("flash-attn", flags=["--upgrade", "flash-attn"]).extensions.sources[0].version == "2.9"
    lock_of("flash-attn>=4", code=1)
    assert lock_of.ran.codes() == ["extension-not-found"]


def test_a_git_branch_is_locked_to_its_commit_and_saved_for_a_site_without_it(cli, lock_of, tmp_path_factory):
    remote = tmp_path_factory.mktemp("remote")
    (remote / "ops").mkdir()
    (remote / "ops" / "setup.py").write_text(SETUP.format(""))
    git(remote, "init", "--initial-branch=main")
    git(remote, "add", ".")
    git(remote, "commit", "-m", "First")
    first, source = git(remote, "rev-parse", "HEAD"), f"git+file://{remote}@main#subdirectory=ops"
    lock = lock_of(source)
    (remote / "ops" / "later.txt").write_text("later")
    git(remote, "add", ".")
    git(remote, "commit", "-m", "Second")

    (extension,) = lock_of(source).extensions.sources

    assert (extension, extension.commit) == (lock.extensions.sources[0], first)
    project, saved = open_locked(cli.file), cli.folder / "saved"
    save_sources(project, saved, load_settings())
    sources = sources_of(project, load_settings(), saved)
    sources.place(extension, cli.folder / "placed")
    assert [path.name for path in (cli.folder / "placed").iterdir()] == ["setup.py"]
    make_sdist(cli.folder, "other", "1", {"setup.py": "swapped"}).replace(next(saved.iterdir()))
    with pytest.raises(Refusal, match="has changed"):
        sources.place(extension, cli.folder / "again")
    assert lock_of(source, flags=["--upgrade", "all"]).extensions.sources[0].commit != first


def test_flags_that_defeat_the_lock_are_flagged(cli, lock_of):
    flags = '["-arch=sm_80", "--allow-unsupported-compiler", "-D_GLIBCXX_USE_CXX11_ABI=0"]'
    cli.write(SETUP.format(f"\nflags={flags}"), "ops/setup.py")
    cli.write("from setuptools import setup\nsetup(flags=['-march=x86-64'])  # no -arch", "clean/setup.py")

    lock_of("./ops", "./clean")

    found = [finding for finding in lock_of.ran.json["findings"] if finding["code"].startswith("extension-")]
    assert [f["code"] for f in found] == [
        "extension-unsupported-compiler",
        "extension-arch-override",
        "extension-abi",
    ]
    assert all("fast-ops/setup.py:4" in finding["message"] for finding in found)


def test_an_extension_for_another_torch_is_refused(cli, lock_of):
    cli.write('[build-system]\nrequires = ["torch<2.5"]\n[project]\nname = "old"', "ops/pyproject.toml")
    lock_of("./ops", code=1)
    assert lock_of.ran.codes("error") == ["extension-requirement"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "there is no ./ops"),
        ({"ops/README": ""}, "no pyproject.toml or setup.py"),
        ({"ops/pyproject.toml": "[project"}, "cannot be read"),
        ({"ops/pyproject.toml": '[project]\nname = "a\\nRUN id"'}, "not a package's name"),
        ({"ops/pyproject.toml": '[build-system]\nrequires = ["--index-url=x"]'}, "not a requirement"),
    ],
)
def test_a_bad_project_is_bad_input_at_its_line(cli, lock_of, files, cause):
    for name, text in files.items():
        cli.write(text, name)

    lock_of("./ops", code=2)

    assert cause in lock_of.ran.json["error"]["message"]
    assert lock_of.ran.json["error"]["line"] == 7


def test_an_archive_cannot_write_outside_its_folder(cli):
    from envlock.packages.sources.archives import unpack

    archive = make_sdist(cli.folder, "bad", "1", {"../../escaped": "x"})
    with pytest.raises(InputError, match="lies outside"):
        unpack(archive, cli.folder / "deep" / "out")
    assert not list(cli.folder.rglob("escaped"))
