"""Secrets in the file's URLs and in build.env serve the solve and the build, and are written nowhere."""

import json

import pytest

from envlock.lockfile.disk import read_document
from envlock.model.identity import digest_of, id_in_manifest, image_manifest, lock_id
from envlock.packages.index.client import Indexes
from envlock.packages.resolvers.uv_command import compile_with_uv
from envlock.probe.installed import describe
from envlock.probe.plan import ProbePlan
from envlock.system.settings import Settings
from tests.support.index import Index
from tests.support.servers import Answer, Server
from tests.support.wheels import make_torch, make_wheel

pytestmark = pytest.mark.slow


class Signed(Server):
    """Serves one file to those whose query has the token."""

    def __init__(self, file, token):
        super().__init__()
        self.file = file
        self.token = token

    def usual_answer(self, asked):
        return Answer(200, self.file.read_bytes()) if self.token in asked.url else Answer(403)


def rendered(cli):
    assert cli("render").code == 0
    files = [cli.folder / "Dockerfile", *cli.folder.glob("envlock.d/**/*.*"), *cli.folder.glob("req*.txt")]
    return "".join(path.read_text() for path in files)


@pytest.mark.parametrize("place", ["packages", "requirements"])
def test_a_token_in_a_query_is_used_and_not_locked(solve, cli, index, tmp_path, place):
    wheel = make_wheel(tmp_path / "private", "x", "1.0")
    with Signed(wheel, "t=q8Zr2mWx") as server:
        url = f"{server.url}/{wheel.name}?download=true"
        stating = cli.write(f"x @ {url}&t=q8Zr2mWx", "r.in")
        if place == "packages":
            ran = solve(stating.read_text(), torch=False)
            stating = cli.file
        else:
            ran = solve(torch=False, more='requirements = ["r.in"]')

    assert ran.code == 0, ran.out
    assert solve.lock.packages["x"].url == url
    assert "q8Zr2mWx" not in cli.file.read_text().partition("[lock]")[2] + ran.out + rendered(cli)
    stating.write_text(stating.read_text().replace("q8Zr2mWx", "rotated"))
    assert cli("solve", "--check").code == 0


def test_a_lock_that_holds_a_token_is_refused_and_loses_it_without_moving(solve, cli, index, tmp_path):
    wheel = make_wheel(tmp_path / "private", "x", "1.0")
    with Signed(wheel, "token=q8Zr2mWx") as server:
        url = f"{server.url}/{wheel.name}?token=q8Zr2mWx"
        solve.locks(f"x @ {url}", torch=False)
        clean = solve.lock
        leaking = clean._replace(packages={"x": clean.packages["x"]._replace(url=url)})
        cli.file.write_text(read_document(cli.file).with_lock(leaking).text)
        make_wheel(wheel.parent, "x", "1.0", files={"x.py": "replaced = True"})

        refused = cli("render")

        assert (refused.code, "holds a credential" in refused.err) == (1, True)
        assert solve.again().code == 0
    assert solve.lock == clean


def test_build_env_decides_the_id_and_stays_out_of_the_image(solve, cli, index):
    variables = 'env = { HF_TOKEN = "q8Zr2mWx", LICENCE = "unremarkable" }'
    solve.locks(torch=False, more=f"[build]\n{variables}")
    document = read_document(cli.file)
    identity = lock_id(document.spec, document.lock)

    manifest = image_manifest(document.spec, document.lock)

    assert "q8Zr2mWx" not in manifest and "unremarkable" not in manifest
    assert id_in_manifest(manifest) == identity
    assert describe(ProbePlan(manifest=str(cli.write(manifest, "lock.json"))))["lock_id"] == identity
    # Images that are built already carry this id: the hash of the same text, with the values in it.
    earlier = json.loads(manifest)
    del earlier["id"]
    earlier["build"]["env"] = {"HF_TOKEN": "q8Zr2mWx", "LICENCE": "unremarkable"}
    assert identity == digest_of(json.dumps(earlier, sort_keys=True, indent=1) + "\n")


@pytest.mark.parametrize(
    "key",
    [
        'env = { WANDB_API_KEY = "q8Zr2mWx" }',
        'env = { DB = "postgres://me:q8Zr2mWx@db/x" }',
        'labels = { "com.example.token" = "q8Zr2mWx" }',
        'steps = ["curl https://example.com/w?token=q8Zr2mWx"]',
        'cmd = ["serve", "--api-key", "q8Zr2mWx"]',
    ],
)
def test_a_key_that_would_put_a_secret_into_the_image_is_refused(solve, cli, index, key):
    solve.locks(torch=False)
    solve.write(torch=False, more=f"[image]\n{key}")

    for ran in (cli("render", "--json"), solve.again()):
        assert (ran.code, ran.codes("error")) == (1, ["secret-in-image"])
        assert "q8Zr2mWx" not in ran.out + ran.err
    assert not (cli.folder / "Dockerfile").exists()


def test_everyday_keys_are_not_taken_for_secrets(solve, cli, index):
    steps = 'steps = ["gdown https://example.com/uc?id=1AbCdEfGh", "sort --key=2,3n a"]'
    solve.locks(torch=False, more=f'[image]\nenv = {{ TOKENIZERS_PARALLELISM = "false" }}\n{steps}')

    assert "uc?id=1AbCdEfGh" in rendered(cli)


def test_the_resolver_gets_the_login_of_torchs_index_and_no_file_has_it(solve, tmp_path, monkeypatch):
    written = []

    def read_and_compile(arguments, folder, *rest, **options):
        written.extend(path.read_bytes() for path in folder.rglob("*") if path.is_file())
        return compile_with_uv(arguments, folder, *rest, **options)

    monkeypatch.setattr("envlock.packages.resolvers.uv.compile_with_uv", read_and_compile)
    with Index(tmp_path / "public") as public, Index(tmp_path / "own", auth=("u", "q8Zr2mWx/")) as own:
        make_wheel(public.pypi, "six", "1.0")
        make_torch(own.pytorch("cu126"), requires=["six"])
        public.use(monkeypatch)
        monkeypatch.setenv("ENVLOCK_TORCH_INDEX", own.torch_url)

        assert solve.locks(torch='version = "2.14.1+cu126"') == {"six": "1.0", "torch": "2.14.1+cu126"}

    written += [path.read_bytes() for path in (tmp_path / "uv-cache").rglob("*") if path.is_file()]
    assert any(own.origin.encode() in data for data in written)
    assert not any(b"q8Zr2mWx" in data for data in written)
    assert not any("Authorization" in headers for _, headers in public.requests)


def test_a_devpi_index_is_read_without_its_simple_suffix(index):
    wheel = make_wheel(index.folder("team/prod/+simple"), "six", "1.0")
    indexes = Indexes(Settings(index_url=index.url_of("team/prod")))

    assert [file.name for file in indexes.files("six")] == [wheel.name]
    assert indexes.files("absent") == []
