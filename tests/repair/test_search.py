"""The search for limits, on made-up packages and with no container."""

import itertools
import random
from statistics import median

import pytest

from envlock.repair.lab import Limit, Release
from envlock.repair.releases import Age, releases_at
from envlock.repair.search import Cure, Flaky, NoCure, search
from tests.repair.made_up import MadeUpLab, at_least, failure, series

LIB = [*series(0, 30), *series(1, 10)]
BYSTANDERS = {f"other{number}": series(1, 8) for number in range(12)}
NAME_GONE = failure(
    "ImportError: cannot import name 'old' from 'lib' (/x/lib.py)", "train.py:1", "app/a.py:2"
)
ODD_CALL = failure(
    "TypeError: connect() got an unexpected keyword argument 'old'", "train.py:5", "app/a.py:9"
)


def world(**more):
    return {"app": series(1, 10), "lib": LIB, **BYSTANDERS, **more}


def breaks_at(name, version, printed):
    return lambda versions: printed if at_least(versions, name, version) else None


def first_of(*commands):
    return lambda versions: next((said for each in commands if (said := each(versions)) is not None), None)


def lib_files(last_with_name):
    def files(name, version):
        has_it = name == "lib" and not at_least({name: version}, name, last_with_name)
        return [name, "lib:old"] if has_it else [name]

    return files


def requirements(result):
    assert isinstance(result, Cure), result
    return [limit.requirement for limit in result.limits]


def test_a_command_that_passes_takes_one_trial():
    lab = MadeUpLab(world(), lambda versions: None)

    assert search(lab) == Cure(())
    assert len(lab.ran) == 1


def test_a_name_that_left_a_file_is_found_by_reading_wheels():
    lab = MadeUpLab(world(), breaks_at("lib", "0.26.0", NAME_GONE), files=lib_files("0.26.0"))

    (limit,) = search(lab).limits

    assert (limit.requirement, limit.last_good, limit.first_bad) == ("lib<0.26", "0.25.2", "0.26.0")
    assert limit.reason == "lib 0.26.0 broke it: ImportError: cannot import name 'old' from 'lib'"
    assert len(lab.ran) == 3


def test_trials_correct_what_the_files_suggest():
    """The name left the file in 0.20, and still came in by `import *` until 0.26."""
    lab = MadeUpLab(world(), breaks_at("lib", "0.26.0", NAME_GONE), files=lib_files("0.20.0"))

    assert requirements(search(lab)) == ["lib<0.26"]


@pytest.mark.parametrize("dated", [True, False])
@pytest.mark.parametrize("printed", [NAME_GONE, ODD_CALL, "the result is wrong"])
def test_the_release_is_found_whatever_the_failure_says(printed, dated):
    lab = MadeUpLab(world(), breaks_at("lib", "1.3.1", printed), dated=dated)

    assert requirements(search(lab)) == ["lib<1.3.1"]


@pytest.mark.parametrize("second", [ODD_CALL, "the result is wrong"])
@pytest.mark.parametrize("first", [NAME_GONE, "the result is wrong"])
def test_two_causes_get_two_limits(first, second):
    command = first_of(breaks_at("lib", "1.0.0", first), breaks_at("other7", "1.6.0", second))

    assert sorted(requirements(search(MadeUpLab(world(), command)))) == ["lib<1", "other7<1.6"]


def test_a_limit_that_a_later_one_covers_is_dropped():
    later = failure("ImportError: cannot import name 'older' from 'lib'", "train.py:2")
    command = first_of(breaks_at("lib", "1.0.0", NAME_GONE), breaks_at("lib", "0.27.0", later))

    assert requirements(search(MadeUpLab(world(), command))) == ["lib<0.27"]


def test_a_package_that_only_drags_the_cause_along_is_not_blamed():
    def requires(name, version):
        return ["lib<1"] if name == "app" and not at_least({name: version}, name, "1.9.0") else []

    lab = MadeUpLab(world(), breaks_at("lib", "1.0.0", ODD_CALL), requires=requires)

    assert requirements(search(lab)) == ["lib<1"]


def test_releases_that_are_too_old_do_not_mislead():
    def too_old(versions):
        if not at_least(versions, "lib", "1.7.0"):
            return failure("ImportError: cannot import name 'new' from 'lib'", "train.py:1", "app/a.py:1")
        return None

    lab = MadeUpLab(world(), first_of(too_old, breaks_at("lib", "1.8.0", NAME_GONE)))

    assert requirements(search(lab)) == ["lib<1.8"]


def test_a_lock_that_is_too_old_gets_a_floor():
    def command(versions):
        return None if at_least(versions, "lib", "1.4.0") else NAME_GONE

    lab = MadeUpLab(world(), command)
    lab.locked["lib"] = "0.29.0"

    assert requirements(search(lab)) == ["lib>=1.4"]


def test_an_old_pin_is_named_if_only_a_newer_release_runs():
    def command(versions):
        return None if at_least(versions, "app", "1.4.0") else ODD_CALL

    pinned = search(MadeUpLab(world(), command, wanted=["app==1.0.0", "lib"])).pinned

    assert (pinned.pins, pinned.limit.requirement) == (("app==1.0.0",), "app>=1.4")


@pytest.mark.parametrize("printed", [NAME_GONE, ODD_CALL])
def test_a_pin_in_the_way_is_named_and_stays(printed):
    wanted = ["app==1.9.2", "lib>=1.2", "other1==1.7.2"]
    lab = MadeUpLab(world(), breaks_at("lib", "1.0.0", printed), wanted=wanted, files=lib_files("1.0.0"))

    result = search(lab)

    assert result.pinned.pins == ("lib>=1.2",)
    assert result.pinned.limit.requirement == "lib<1"


def test_a_pin_that_requires_the_cause_is_named():
    def requires(name, version):
        return (
            ["lib>=1"]
            if name == "app" and at_least({name: version}, name, "1.5.0")
            else ["lib"] * (name == "app")
        )

    command = breaks_at("lib", "1.0.0", NAME_GONE)
    lab = MadeUpLab(world(), command, wanted=["app==1.9.2"], requires=requires, files=lib_files("1.0.0"))

    assert search(lab).pinned.pins == ("app==1.9.2",)


@pytest.mark.parametrize(
    ("error", "trials"),
    [
        ("FileNotFoundError: [Errno 2] No such file or directory: 'data/train.csv'", 1),
        ("socket.gaierror: [Errno -3] Temporary failure in name resolution", 1),
        ("RuntimeError: Found no NVIDIA driver on your system.", 1),
        ("SyntaxError: invalid syntax", 1),
        ("ZeroDivisionError: division by zero", 4),
        ("ModuleNotFoundError: No module named 'other99'", 3),
    ],
)
def test_a_failure_of_the_commands_own_is_told_apart_quickly(error, trials):
    lab = MadeUpLab(
        world(torch=series(2, 9), other99=["1.0"]), lambda _: failure(error), wanted=["lib", "torch"]
    )

    result = search(lab)

    assert isinstance(result, NoCure) and result.is_own and not result.limits
    assert len(lab.ran) == trials
    assert {versions["torch"] for versions in lab.ran} == {"2.8.2"}


def test_the_limits_that_led_to_a_failure_of_its_own_are_told():
    offline = failure("OSError: [Errno 101] Network is unreachable", "train.py:9")
    lab = MadeUpLab(world(), first_of(breaks_at("lib", "1.0.0", NAME_GONE), lambda _: offline))

    result = search(lab)

    assert result.is_own and result.outcome.breakage.kind == "network"
    assert [limit.requirement for limit in result.limits] == ["lib<1"]


def test_a_reworded_error_is_no_progress():
    def command(versions):
        wording = "bad shape" if at_least(versions, "lib", "1.9.0") else "the shape is bad"
        return failure(f"ValueError: {wording}", "train.py:3", "lib/core.py:5")

    result = search(MadeUpLab(world(), command))

    assert isinstance(result, NoCure)
    assert (result.limits, result.outcome.error) == ((), "ValueError: bad shape")


@pytest.mark.parametrize("pattern", ["FP", "FFP", "FFFP", "FFPP"])
def test_a_flaky_command_is_never_cured(pattern):
    results = itertools.cycle(pattern)
    lab = MadeUpLab(world(), lambda _: None if next(results) == "P" else "loss is nan")

    assert isinstance(search(lab), Flaky)


def test_torch_stays_unless_it_is_the_cause():
    lab = MadeUpLab(world(torch=series(2, 16)), breaks_at("other3", "1.5.0", "the result is wrong"))

    assert requirements(search(lab)) == ["other3<1.5"]
    assert {versions["torch"] for versions in lab.ran} == {"2.15.2"}


@pytest.mark.parametrize(
    "printed",
    [
        failure("AttributeError: module 'torch.jit' has no attribute 'script'"),
        failure("UnpicklingError: Weights only load failed", "train.py:4", "torch/serialization.py:9"),
        "the result is wrong",
    ],
)
def test_torch_moves_when_it_is_the_cause(printed):
    lab = MadeUpLab(world(torch=series(2, 16)), breaks_at("torch", "2.14.0", printed))

    assert requirements(search(lab)) == ["torch<2.14"]


def test_a_package_that_once_came_along_is_added():
    def requires(name, version):
        return ["holder"] if name == "app" and not at_least({name: version}, name, "1.9.0") else []

    def files(name, version):
        return ["gone"] if name == "holder" else [name]

    def command(versions):
        return None if "holder" in versions else failure("ModuleNotFoundError: No module named 'gone'")

    releases = {"app": series(1, 10), "holder": ["1.0"], "gone": ["6.6"]}
    lab = MadeUpLab(releases, command, wanted=["app"], requires=requires, files=files)

    (limit,) = search(lab).limits

    assert (limit.key, limit.requirement) == ("python.packages", "holder")
    assert not any("gone" in versions for versions in lab.ran)


def test_a_module_that_a_package_dropped_is_traced_to_it():
    def files(name, version):
        return [name, "gone"] if name == "lib" and not at_least({name: version}, name, "1.9.0") else [name]

    command = breaks_at("lib", "1.9.0", failure("ModuleNotFoundError: No module named 'gone'"))

    assert requirements(search(MadeUpLab(world(), command, files=files))) == ["lib<1.9"]


def test_a_missing_program_is_added_and_tried_in_a_new_image():
    known = {"ffmpeg": Limit("ffmpeg", "ffmpeg", "image.apt")}
    lab = MadeUpLab(world(), lambda has: None if "ffmpeg" in has else "sh: 1: ffmpeg: not found", known=known)

    assert search(lab) == Cure((known["ffmpeg"],))


def test_since_names_the_one_upgrade_of_forty():
    releases = {f"p{number}": series(1, 10) for number in range(40)}
    lab = MadeUpLab(releases, breaks_at("p27", "1.7.0", "the result is wrong"))

    (limit,) = search(lab, dict.fromkeys(releases, "1.4.1")).limits

    assert (limit.package, limit.last_good, limit.first_bad) == ("p27", "1.6.2", "1.7.0")


def test_since_names_an_upgrade_that_the_team_pinned():
    lab = MadeUpLab(world(), breaks_at("lib", "1.5.0", ODD_CALL), wanted=["app", "lib==1.9.2"])

    pinned = search(lab, {"app": "1.2.0", "lib": "1.1.0"}).pinned

    assert (pinned.pins, pinned.limit.last_good, pinned.limit.first_bad) == (
        ("lib==1.9.2",),
        "1.4.2",
        "1.5.0",
    )


def test_since_blames_nothing_if_the_point_fails_too():
    lab = MadeUpLab(world(), breaks_at("lib", "0.5.0", ODD_CALL))

    assert isinstance(search(lab, {"lib": "1.1.0"}), NoCure)
    assert len(lab.ran) == 2


@pytest.mark.slow
def test_any_recent_causes_are_found_exactly():
    chance = random.Random(24)
    trials = []
    for _ in range(40):
        releases = world()
        causes = {
            name: chance.choice(releases[name][len(releases[name]) // 3 :])
            for name in chance.sample(sorted(releases), chance.choice([1, 1, 2, 3]))
        }
        commands = []
        for line, (name, version) in enumerate(causes.items(), 1):
            errors = [
                f"AttributeError: module '{name}' has no attribute 'old'",
                f"TypeError: no {'x' * line}",
            ]
            commands.append(breaks_at(name, version, failure(chance.choice(errors), f"train.py:{line}")))
        lab = MadeUpLab(releases, first_of(*commands))

        result = search(lab)

        assert {limit.package: limit.first_bad for limit in result.limits} == causes
        trials.append(len(lab.ran) / len(causes))
    assert median(trials) <= 14


def test_a_module_that_left_a_locked_package_is_traced_to_it_by_reading_wheels():
    def files(name, version):
        return [name, "gone"] if name == "lib" and not at_least({name: version}, name, "1.8.0") else [name]

    missing = failure("ModuleNotFoundError: No module named 'gone'")
    lab = MadeUpLab(world(), breaks_at("lib", "1.8.0", missing), files=files)

    assert requirements(search(lab)) == ["lib<1.8"]
    assert len(lab.ran) == 2


def test_a_package_with_no_frame_is_suspected_if_the_failing_line_uses_it():
    """No earlier set shows the cause, because an older bystander fails sooner."""
    changed = failure("AttributeError: 'dict' object has no attribute 'specs'", "train.py:1", "app/a.py:9")

    def too_old(versions):
        return None if at_least(versions, "other1", "1.7.2") else changed

    lab = MadeUpLab(world(), first_of(too_old, breaks_at("lib", "1.0.0", changed)))
    lab.uses["app.a:9"] = ["lib.registry"]

    assert requirements(search(lab)) == ["lib<1"]


def test_a_package_that_has_long_had_no_release_goes_back_by_releases():
    releases = [Release(version, f"2015-0{number}-01") for number, version in enumerate(series(0, 4, 1), 1)]

    assert releases_at([Age("2026-06-01", 1), Age("2024-12-01", 2)], "0.3.0", releases) == ["0.2.0", "0.1.0"]
