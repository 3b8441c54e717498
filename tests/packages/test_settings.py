import subprocess
import sys

import pytest

from envlock.model.errors import InputError
from envlock.system.settings import Settings, config_dir, load_settings
from tests.support.wheels import make_torch


def write_config(text):
    config_dir().mkdir()
    (config_dir() / "config.toml").write_text(text)


def test_a_flag_comes_before_a_variable_and_that_before_the_file(monkeypatch):
    write_config('\ufeffindex-url = "file"\ntorch_index = "file"\nwheelhouse = "file"\ntimeout = 5\n')
    monkeypatch.setenv("ENVLOCK_TORCH_INDEX", "variable")
    monkeypatch.setenv("ENVLOCK_WHEELHOUSE", "variable")
    monkeypatch.setenv("ENVLOCK_EXTRA_INDEXES", "a=one b=two")
    assert load_settings(wheelhouse="flag", index_url=None) == Settings(
        index_url="file",
        torch_index="variable",
        wheelhouse="flag",
        timeout=5.0,
        extra_indexes=("a=one", "b=two"),
    )


def test_a_misspelt_key_is_named(cli):
    write_config('whelhouse = "x"\n')
    with pytest.raises(InputError) as raised:
        load_settings()
    assert raised.value.fix == 'did you mean "wheelhouse"?'


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TIMEOUT", "soon"),
        ("TIMEOUT", "nan"),
        ("TIMEOUT", "0"),
        ("RETRIES", "-1"),
        ("CA_BUNDLE", "absent.pem"),
        ("WHEELHOUSE", "absent"),
        ("EXTRA_INDEXES", "http://ci:hidden@127.0.0.1:1/simple"),
        ("EXTRA_INDEXES", "pypi=http://127.0.0.1:1/simple"),
    ],
)
def test_a_bad_value_is_bad_input(index, solve, monkeypatch, name, value):
    make_torch(index.pytorch("cu126"))
    monkeypatch.setenv(f"ENVLOCK_{name}", value)
    ran = solve()
    assert ran.code == 2 and name.lower() in ran.out.lower() and "hidden" not in ran.out


def test_readers_that_start_together_all_find_uv():
    script = """
import sysconfig, time, uv
from envlock.system.parallel import in_parallel
load = sysconfig._init_posix
sysconfig._init_posix = lambda table: (time.sleep(0.2), load(table))
sysconfig._CONFIG_VARS, sysconfig._CONFIG_VARS_INITIALIZED = None, False
in_parallel(lambda _: uv.find_uv_bin(), ["a", "b", "c"])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_solve_with_no_packages_needs_no_usable_index(cli, monkeypatch):
    monkeypatch.setenv("ENVLOCK_INDEX_URL", "not a URL")
    cli.write('torch = false\npools = [{ gpus = ["H100"], driver = "580" }]\n')

    assert cli("solve", "--no-registry").code == 0
