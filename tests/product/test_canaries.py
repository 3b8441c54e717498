"""A different secret in every place where a team may keep one, and none in anything that envlock writes."""

import base64
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
import tomlkit

from tests.support.apt import Archive, sources_for
from tests.support.bases import derive, push
from tests.support.canaries import canary, leaks_below, leaks_in
from tests.support.index import Index
from tests.support.osv import Osv, path_without_scanners
from tests.support.servers import Answer, Server, basic, layer
from tests.support.sources import commit_all, git, write_files
from tests.support.tools import free_port
from tests.support.wheels import make_wheel

# It needs the secrets of build.env, and prints them, as careless build scripts do.
BACKEND = """
import os, tomllib, zipfile
def build_wheel(folder, *_):
    secrets = [os.environ["HF_TOKEN"], os.environ["LICENCE_KEY"]]
    assert [secret[11:] for secret in secrets] == ["build_env", "build_env_from_host"], secrets
    print("building with", *secrets)
    with zipfile.ZipFile(f"{folder}/NAME-1-py3-none-any.whl", "w") as wheel:
        needs = tomllib.load(open("pyproject.toml", "rb"))["project"].get("dependencies", [])
        lines = ["Metadata-Version: 2.1", "Name: NAME", "Version: 1", *(f"Requires-Dist: {n}" for n in needs)]
        wheel.writestr("NAME-1.dist-info/METADATA", "\\n".join(lines))
        wheel.writestr("NAME-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("NAME-1.dist-info/RECORD", "")
        for module in os.listdir("NAME"):
            wheel.write(f"NAME/{module}")
    return "NAME-1-py3-none-any.whl"
"""
PYPROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
[project]
name = "NAME"
version = "1"
"""
DOCKERFILE = f"""
FROM python:3.11
ARG AWS_SECRET_ACCESS_KEY
ARG HF_TOKEN
ARG NPM_TOKEN={canary("arg_default")}
ENV AWS_SECRET_ACCESS_KEY=$AWS_SECRET_ACCESS_KEY HF_LOGIN=$HF_TOKEN
ENV WANDB_API_KEY={canary("dockerfile_env")} DB=postgres://me:{canary("dockerfile_env_url")}@db.invalid/x
LABEL com.example.token={canary("dockerfile_label")}
RUN curl -H "Authorization: Bearer {canary("dockerfile_header")}" -O https://example.invalid/a
RUN wget https://example.invalid/b?token={canary("dockerfile_query")}
RUN pip install six
WORKDIR /app
COPY . .
CMD ["python", "-m", "app", "--api-key", "{canary("dockerfile_cmd")}"]
"""


def python_project(name):
    files = {"pyproject.toml": PYPROJECT, "backend.py": BACKEND, f"{name}/__init__.py": ""}
    return {path: text.replace("NAME", name) for path, text in files.items()}


class Private(Server):
    """Serves each file only to a request that has its secret, in the query or as the password."""

    def __init__(self):
        super().__init__()
        self.files = {}

    def publish(self, name, data, place):
        self.files[f"/{name}"] = (data, canary(place))

    def usual_answer(self, asked):
        data, secret = self.files.get(asked.path, (None, None))
        if data is None:
            return Answer(404)
        if secret in urlsplit(asked.url).query or asked.headers.get("Authorization") == basic("u", secret):
            return Answer(200, data)
        return Answer(401, headers=(("WWW-Authenticate", 'Basic realm="files"'),))


class GitServer(Server):
    """Serves the repositories in a folder through git's own CGI program, behind a password."""

    def __init__(self, folder, password):
        super().__init__()
        self.folder = folder
        self.password = password

    def usual_answer(self, asked):
        if asked.headers.get("Authorization") != basic("u", self.password):
            return Answer(401, headers=(("WWW-Authenticate", 'Basic realm="git"'),))
        request = {
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": asked.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": asked.method,
            "PATH_INFO": asked.path,
            "QUERY_STRING": urlsplit(asked.url).query,
            "CONTENT_TYPE": asked.headers.get("Content-Type", ""),
        }
        ran = subprocess.run(
            ["git", "http-backend"], input=asked.body.encode(), env=os.environ | request, capture_output=True
        )
        head, _, body = ran.stdout.partition(b"\r\n\r\n")
        return Answer(200, body, tuple(line.split(": ", 1) for line in head.decode().splitlines()))


class Site:
    """A team's servers, and a user with a checkout. `user` holds all that envlock may write to."""

    def __init__(self, folder, stack):
        self.served = folder / "served"
        self.user = folder / "user"
        self.checkout = self.user / "checkout"
        self.home = self.user / "home"
        (self.user / "tmp").mkdir(parents=True)
        self.stack = stack
        self.said = []
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("ENVLOCK_")}
        self.env |= {"HOME": str(self.home), "TMPDIR": str(self.user / "tmp")}
        for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "UV_CACHE_DIR"):
            self.env.pop(name, None)

    def index(self, place, package):
        index = self.stack.enter_context(Index(self.served / place, auth=("u", canary(place))))
        make_wheel(index.pypi, package, "1.0")
        return index

    def __call__(self, *arguments):
        """Run a command in a process of its own, so that all that it and its children print is kept."""
        command = [sys.executable, "-m", "envlock", *arguments, "--verbose"]
        ran = subprocess.run(command, cwd=self.checkout, env=self.env, capture_output=True)
        assert ran.returncode == 0, (ran.stderr[-3000:] + ran.stdout).decode()
        self.said.append((arguments[0], ran.stdout + ran.stderr))
        return ran.stdout


@pytest.fixture
def site(tmp_path, engine):
    with ExitStack() as stack:
        yield Site(tmp_path, stack)


def plant_in_settings(site, registry):
    archive = site.stack.enter_context(Archive(site.served / "apt"))
    archive.publish("tool", "1.0")
    by_netrc = site.index("netrc", "from-netrc")
    extras = [f"team={site.index('config_file', 'from-config').url}", f"other={by_netrc.origin}/simple"]
    login = base64.b64encode(f"u:{canary('docker_login')}".encode()).decode()
    files = {
        ".config/envlock/config.toml": f"extra_indexes = {json.dumps(extras)}\n",
        ".netrc": f"machine 127.0.0.1 login u password {canary('netrc')}\n",
        ".docker/config.json": json.dumps({"auths": {registry: {"auth": login}}}),
    }
    write_files(site.home, files)
    nowhere = f"127.0.0.1:{free_port()}"
    osv = site.stack.enter_context(Osv())
    osv.login = ("u", canary("osv_url"))
    site.env |= {
        "ENVLOCK_OSV_URL": f"http://u:{canary('osv_url')}@{osv.host}",
        "PATH": f"{sys.base_prefix}/bin:{path_without_scanners()}",
        "UV_PYTHON_DOWNLOADS": "never",
        "DOCKER_CONFIG": str(site.home / ".docker"),
        "ENVLOCK_INDEX_URL": site.index("index_url", "six").url,
        "ENVLOCK_TORCH_INDEX": f"http://u:{canary('torch_index')}@{nowhere}/whl",
        "ENVLOCK_APT_MIRROR": f"http://u:{canary('apt_mirror')}@{archive.host}/debian",
        "ENVLOCK_PYTHON_MIRROR": f"http://u:{canary('python_mirror')}@{nowhere}",
        "ENVLOCK_REGISTRY_MIRROR": f"http://u:{canary('registry_mirror')}@{nowhere}",
        "https_proxy": f"http://u:{canary('proxy')}@{nowhere}",
        "no_proxy": "127.0.0.1",
        "HF_TOKEN": canary("host_variable"),
        "WHEEL_TOKEN": canary("url_from_host"),
        "LICENCE": canary("build_env_from_host"),
        "CI_JOB_URL": f"https://u:{canary('ci_url')}@ci.invalid/1",
    }


def plant_in_files(site):
    ignored = ["tls.pem", "app/local_settings.py", "data/notes.txt"]
    well_known = [".env", ".env.local", "id_rsa", ".netrc", ".aws/credentials", ".ssh/id_ed25519"]
    secret_files = [*ignored, *well_known, "app/site.key"]
    files = {name: f"# {canary('file_' + name.replace('/', '_').replace('.', '_'))}" for name in secret_files}
    files[".gitignore"] = "\n".join(ignored)
    files[".dockerignore"] = "app/site.key\n"
    files["docker/Dockerfile"] = DOCKERFILE
    write_files(site.checkout, python_project("app") | files)
    commit_all(site.checkout)
    git(site.checkout, "remote", "add", "origin", f"https://u:{canary('git_remote')}@git.invalid/r")


def plant_in_urls(site):
    """Return the keys of [python] that name private places."""
    server = site.stack.enter_context(Private())

    def wheel(place):
        path = make_wheel(site.served, place, "1.0")
        server.publish(path.name, path.read_bytes(), place)
        return path.name

    source = layer({f"packed-1/{path}": text for path, text in python_project("packed").items()})
    server.publish("packed-1.tar.gz", source, "sdist_query")
    server.publish("links.html", f'<a href="{wheel("links")}?t={canary("links")}">'.encode(), "links")
    commit_all(write_files(site.served / "git/cloned", python_project("cloned")))
    repositories = site.stack.enter_context(GitServer(site.served / "git", canary("git_login")))

    listed = f"listed @ {server.url}/{wheel('listed')}?X-Amz-Signature={canary('listed')}\n"
    write_files(site.checkout, {"requirements.in": listed})
    needed = f"needed @ http://u:{canary('needed')}@{server.host}/{wheel('needed')}"
    with (site.checkout / "pyproject.toml").open("a") as pyproject:
        pyproject.write(f'dependencies = ["{needed}"]\n')
    packages = [
        f"url-login @ http://u:{canary('url_login')}@{server.host}/{wheel('url_login')}",
        f"url-query @ {server.url}/{wheel('url_query')}?t={canary('url_query')}",
        f"url-from-host @ {server.url}/{wheel('url_from_host')}?token=${{WHEEL_TOKEN}}",
        f"packed @ {server.url}/packed-1.tar.gz?token={canary('sdist_query')}",
        f"cloned @ git+http://u:{canary('git_login')}@{repositories.host}/cloned@main",
    ]
    return {
        "packages": [*packages, "six", "from-config", "from-netrc", "links"],
        "requirements": ["requirements.in"],
        "find_links": [f"http://u:{canary('links')}@{server.host}/links.html"],
        "project": ".",
    }


def saved(image):
    """An image's layers, config and history."""
    return subprocess.run(["docker", "save", image], capture_output=True, check=True).stdout


@pytest.mark.engine
def test_no_secret_reaches_anything_that_envlock_writes(site, engine, registry, local_base):
    unreachable = sources_for(f"http://127.0.0.1:{free_port()}/debian")
    base = push(
        engine, derive(engine, local_base, "own:canary", script=unreachable), f"{registry}/own:canary"
    )
    plant_in_settings(site, registry)
    plant_in_files(site)
    python = plant_in_urls(site)
    file = site.checkout / "env.lock.toml"
    planted = {*site.user.rglob("*"), file}

    init = ["init", "--gpu", "H100", "--driver", "580.95.05", "--from", "docker/Dockerfile", "--force"]
    init += [f"--build-arg={name}={canary(name)}" for name in ("AWS_SECRET_ACCESS_KEY", "HF_TOKEN")]
    site(*init)
    site(*init, "--json")
    leaks = list(leaks_in("the file that init wrote", file.read_bytes()))

    # The user now writes secrets into the top of the file.
    top = tomlkit.parse(file.read_text()).unwrap()
    top["torch"] = False
    top["python"] = python
    top["image"] = {"base": base.name, "apt": ["tool"], "copy": [{"from": ".", "to": "/app"}]}
    top["build"] = {"env": {"HF_TOKEN": canary("build_env"), "LICENCE_KEY": "${LICENCE}"}}
    top["validate"] = {"smoke": [f"true --token {canary('smoke')}"]}
    file.write_text(tomlkit.dumps(top) + f"# the old one: https://u:{canary('comment')}@example.invalid\n")

    for flags in ([], ["--json"]):
        site("solve", *flags)
        site("render", "--pylock", *flags)
        built = site("build", *flags)
        site.said.append(("the engine", (site.checkout / ".envlock/build.log").read_bytes()))
        site("record", f"point{len(flags)}", *flags)
        site("bundle", *flags)
        site("sbom", *flags)
        site("report", *flags)
        site("audit", *flags)
        # A venv is no output: its packages' own metadata holds the URLs that their authors wrote.
        site("sync", "--venv", str(site.served / "venv"), *flags)
        site("clean", "--dry-run", *flags)
        site("repair", "--no-gpu", *flags, "--", "true")
    site("build", "--prepare", str(site.user / "prepared"))
    tag = json.loads(built)["tag"]

    # A rotated secret makes the next solve print a diff, and save the file that it replaces.
    file.write_text(
        file.read_text().replace('"${LICENCE}"', f'"{canary("rotated")}"').replace('"six"', '"six>0"')
    )
    site("solve")
    site("diff", "point0")

    # Each private package is in the image, so each secret was really used.
    imports = "app, cloned, from_config, from_netrc, links, listed, needed, packed"
    imports += ", url_from_host, url_login, url_query"
    assert engine.shell(tag, f"python -c 'import {imports}' && cat /usr/share/tool") == "1.0"
    assert any(b"building with *** ***" in said for _, said in site.said)

    leaks += leaks_in("the image", saved(tag))
    leaks += leaks_in("[lock]", file.read_bytes().partition(b"[lock]")[2])
    leaks += leaks_below(site.user, planted)
    for command, said in site.said:
        leaks += leaks_in(f"the output of {command}", said)
    assert sorted(set(leaks)) == []


@pytest.mark.engine
def test_the_search_finds_a_secret_in_a_deleted_file_the_history_and_the_config(engine, local_base, tmp_path):
    lines = [
        f"FROM {local_base}",
        "COPY secret.whl /",
        f"RUN rm /secret.whl && true {canary('history')}",
        f"ENV A={canary('config')}",
    ]
    wheel = make_wheel(tmp_path, "x", "1", files={"x.py": canary("layer") + " " * 1000})
    wheel.rename(tmp_path / "secret.whl")
    write_files(tmp_path, {"Dockerfile": "\n".join(lines)})
    engine("build", "--network=none", "--tag=leaky", tmp_path)

    assert {which for _, which in leaks_in("image", saved("leaky"))} == {"layer", "history", "config"}


@pytest.mark.parametrize("user", ["u", "us", "use"])
def test_the_search_finds_a_secret_in_a_login_header_and_in_a_files_name(tmp_path, user):
    write_files(tmp_path, {"cache/entry": basic(user, canary("header")), canary("name"): ""})

    assert {which for _, which in leaks_below(tmp_path)} == {"base64", "name"}
