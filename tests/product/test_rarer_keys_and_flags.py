"""Keys and flags that no larger test needs, each held to its documented effect."""

import json

import pytest
import yaml

from envlock.history.promotion.workload_gates import workload_gates
from envlock.lockfile.disk import read_document
from envlock.model.errors import SurroundingsError
from envlock.model.validation import WorkloadRun
from envlock.probe.plan import ProbePlan
from envlock.validation.checks.packages import with_package_checks
from tests.support.fatbins import fatbin, library
from tests.support.images import publish, succeed
from tests.support.index import Index
from tests.support.sources import project_files, write_files
from tests.support.upgrades import solved, top, workload
from tests.support.wheels import LINUX, make_torch, make_wheel

NO_TORCH = 'torch = false\n[[pools]]\ngpus = ["H100"]\ndriver = "580"\n'
IMAGE = f"--image=registry.example.com/trainer@sha256:{'1' * 64}"


@pytest.fixture
def index(tmp_path_factory, monkeypatch):
    with Index(tmp_path_factory.mktemp("served") / "index") as served:
        make_wheel(served.pypi, "setuptools", "80.0")
        make_wheel(served.pypi, "six", "1.0")
        yield served.use(monkeypatch)


def locked(cli, text):
    cli.write(text)
    return succeed(cli, "solve", "--no-registry")["lock"]


def test_the_report_names_a_pools_owner(cli):
    solved(cli, '[[pools]]\ngpus = ["H100"]\nowner = "the vision team"\n')

    succeed(cli, "report")

    assert "the vision team" in (cli.folder / "envlock-report.html").read_text()


@pytest.mark.slow
def test_a_pools_scheduler_keys_reach_its_job(cli, index):
    keys = 'slurm = { account = "ml", qos = "high", cpus = 6, memory = "9G", runtime = "pyxis" }\n'
    locked(cli, NO_TORCH + keys + 'kubernetes = { resource = "nvidia.com/mig-1g.10gb" }\n')

    slurm = cli("validate", "--on=slurm", "--dry-run", IMAGE).out
    kubernetes = cli("validate", "--on=kubernetes", "--dry-run", IMAGE).out

    assert {"--account=ml", "--qos=high", "--cpus-per-task=6", "--mem=9G"} <= set(slurm.split())
    (container,) = yaml.safe_load(kubernetes)["spec"]["template"]["spec"]["containers"]
    assert list(container["resources"]["limits"]) == ["nvidia.com/mig-1g.10gb"]


def test_the_image_can_be_asked_for_another_platform(cli):
    cli.write('[[pools]]\ngpus = ["H100"]\n[image]\nplatform = "linux/arm64"\n')

    assert succeed(cli, "solve", "--stack-only")["lock"]["platform"] == "linux/arm64"


@pytest.mark.slow
def test_a_group_of_the_project_is_locked_only_when_named(cli, index):
    write_files(cli.folder, project_files("ours", more='[dependency-groups]\nlint = ["six"]\n'))

    assert "six" not in locked(cli, NO_TORCH + '[python]\nproject = "."\n')["packages"]
    assert "six" in locked(cli, NO_TORCH + '[python]\nproject = "."\ngroups = ["lint"]\n')["packages"]


@pytest.mark.slow
def test_find_links_supplies_a_wheel_that_no_index_has(cli, index):
    (cli.folder / "wheels").mkdir()
    make_wheel(cli.folder / "wheels", "ours", "3.0")

    lock = locked(cli, NO_TORCH + '[python]\npackages = ["ours"]\nfind_links = ["./wheels"]\n')

    assert lock["packages"]["ours"]["version"] == "3.0"


@pytest.mark.parametrize(("cuda", "code"), [("12.4", 0), ("12.6", 1)])
def test_a_capability_can_ask_for_a_cuda(cli, cuda, code):
    solved(cli, top("2.6.0+cu124", rest=f'[capabilities.ours]\nmin_cuda = "{cuda}"'))

    assert cli("can", "ours").code == code


@pytest.mark.slow
def test_validate_imports_names_a_packages_modules_or_skips_it(cli, index):
    make_wheel(index.pypi, "odd", "1.0")
    rest = '[validate]\nimports = { six = ["six.moves"], odd = [] }\n'
    locked(cli, NO_TORCH + '[python]\npackages = ["six", "odd"]\n' + rest)
    document = read_document(cli.file)

    assert with_package_checks(ProbePlan(), document.spec, document.lock).imports == {"six": ("six.moves",)}


@pytest.mark.parametrize(
    ("keys", "status"),
    [
        ("", "failed"),
        ('tolerance = "5%"', "passed"),
        ("absolute_tolerance = 0.1", "passed"),
        ('ignore = ["loss"]', "passed"),
    ],
)
def test_a_metric_may_differ_as_far_as_the_file_allows(cli, keys, status):
    def measured(loss):
        return workload()._replace(runs=(WorkloadRun({"loss": loss, "steps": 3}, (0.1,)),) * 5)

    spec = read_document(cli.write(f"{NO_TORCH}[promote]\n{keys}")).spec

    assert workload_gates(measured(0.52), [measured(0.5)], spec.promote)[0].status == status


def test_init_reads_a_dockerfiles_copies_from_the_named_context(cli):
    cli.write("FROM python:3.11\nCOPY r.txt .\nRUN pip install -r r.txt\n", "Dockerfile")
    cli.write("rich==13.0.0\n", "r.txt")
    cli.write("six==1.16.0\n", "app/r.txt")

    cli("init", "--gpu", "H100", "--from", "Dockerfile", "--context", "app")

    assert "six==1.16.0" in cli.file.read_text() and "rich" not in cli.file.read_text()


@pytest.mark.slow
def test_the_torch_index_can_be_named_by_a_flag(cli, index):
    publish(index.pypi, index.folder("mirror/cu126"))
    cli.write(top("2.14.1+cu126", h100="H100@580"))

    assert cli("solve", "--no-registry").code == 1
    succeed(cli, "solve", "--no-registry", "--torch-index", index.url_of("mirror"))


def test_validate_hands_on_deep_and_the_route(cli, monkeypatch):
    asked = {}

    def validate(*_, **options):
        asked.update(options)
        raise SurroundingsError("no engine")

    monkeypatch.setattr("envlock.cli.commands.validate.validate", validate)

    cli("validate", "--deep", "--gpu-access", "cdi")

    assert (asked["deep"], asked["settings"].gpu_access) == (True, "cdi")


@pytest.mark.slow
def test_history_shows_every_saved_point_only_with_all(cli):
    solved(cli, top())
    succeed(cli, "record", "v1")
    cli.file.write_text(cli.file.read_text() + "# edited\n")
    succeed(cli, "rollback", "v1")

    assert "before-rollback-2 " not in cli("history").out
    assert "before-rollback-2 " in cli("history", "--all").out


@pytest.mark.slow
def test_rollback_can_keep_todays_pools(cli):
    solved(cli, top("2.6.0+cu124"))
    succeed(cli, "record", "v1")
    solved(cli, top("2.7.1+cu126", h100="H100@580"))

    succeed(cli, "rollback", "v1", "--keep-pools")

    document = read_document(cli.file)
    assert (str(document.lock.torch), [pool.name for pool in document.spec.pools]) == ("2.6.0", ["h100"])
    succeed(cli, "solve", "--check")


def test_inspect_takes_the_wheel_of_the_named_platform(cli, index):
    files = {"ops/_C.so": library(fatbin("sm_90"))}
    make_wheel(index.pypi, "ops", "1.0", files=files, tag=LINUX)
    arm = make_wheel(index.pypi, "ops", "1.0", files=files, tag=LINUX.replace("x86_64", "aarch64"))

    assert json.loads(cli("inspect", "ops", "--platform", "linux/arm64", "--json").out)["subject"] == arm.name


@pytest.mark.slow
def test_catalog_update_reads_a_known_wheel_again_only_with_all(cli, index):
    files = {"torch/lib/libtorch_python.so": b"\0sm_90 sm_100 compute_100\0"}
    wheel = make_torch(index.pytorch("cu132"), "9.0.0", "cu132", files=files)
    cli("catalog", "update", "--no-registry")

    def reads_it(*flags):
        index.requests.clear()
        cli("catalog", "update", "--no-registry", *flags)
        return any(wheel.name.partition("+")[0] in path for path, _ in index.requests)

    assert (reads_it(), reads_it("--all")) == (False, True)
