import gzip
import hashlib

import pytest

from envlock.model.errors import Refusal, SurroundingsError
from envlock.system.downloads import cache_path, cached
from envlock.system.http import Http
from envlock.system.replies import HttpError
from envlock.system.settings import Settings
from tests.support.servers import Answer, Server, basic, redirect
from tests.support.tools import free_port

DATA = b"0123456789" * 100
SHA256 = hashlib.sha256(DATA).hexdigest()
GOOD = Answer(200, DATA)
AT_ONCE = (("Retry-After", "0"),)


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def http():
    return Http(Settings(timeout=5, retries=1))


@pytest.mark.parametrize(
    "first", [Answer(429, headers=AT_ONCE), Answer(503, headers=AT_ONCE), GOOD._replace(fault="cut")]
)
def test_a_passing_fault_is_tried_again(server, http, first):
    server.script["/file"] = [first, GOOD]
    assert http.request(f"{server.url}/file").body == DATA


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (Answer(fault="hang"), "timed out"),
        (GOOD._replace(fault="stall"), "timed out"),
        (GOOD._replace(fault="drip"), "timed out"),
        (GOOD._replace(fault="cut"), "cut short"),
        (Answer(200, DATA, (("Content-Encoding", "gzip"),)), "corrupt"),
        (Answer(401), "credentials are needed or wrong"),
        (Answer(404), "not found"),
        (Answer(429), "rate limited"),
        (Answer(500), "the server failed"),
        (redirect("/file"), "redirect from it is not usable"),
        (redirect("http://[broken"), "redirect from it is not usable"),
        (redirect("file:///nowhere"), "redirect from it is not usable"),
    ],
)
def test_a_lasting_fault_is_named_and_leaves_no_file_and_no_secret(server, tmp_path, answer, words):
    server.script["/file"] = answer
    url = f"http://ann:hunter2@{server.host}/file?signed=hunter2"
    with pytest.raises(HttpError, match=words) as raised:
        Http(Settings(timeout=0.3, retries=0)).download(url, tmp_path / "file", SHA256)
    assert "hunter2" not in str(raised.value)
    assert list(tmp_path.iterdir()) == []


def test_a_long_rate_limit_is_not_waited_for(server, http):
    server.script["/file"] = Answer(429, headers=(("Retry-After", "3600"),))
    with pytest.raises(HttpError, match="rate limited"):
        http.request(f"{server.url}/file")
    assert len(server.asked) == 1


def test_a_closed_port(http):
    with pytest.raises(HttpError, match="cannot connect"):
        http.request(f"http://127.0.0.1:{free_port()}/")


def test_a_badly_quoted_password_is_not_shown(http):
    with pytest.raises(HttpError, match="not usable") as raised:
        http.request("http://127.0.0.1:hun/ter2@127.0.0.1/simple")
    assert "hun" not in str(raised.value) and "ter2" not in str(raised.value)


def test_a_missing_ca_bundle_is_named(server, tmp_path):
    with pytest.raises(SurroundingsError, match=r"absent\.pem does not exist"):
        Http(Settings(ca_bundle=str(tmp_path / "absent.pem"))).request(f"https://{server.host}/")


def test_a_wrong_hash_poisons_no_cache(server, http):
    server.script["/file"] = [Answer(200, DATA[::-1]), GOOD]
    with pytest.raises(Refusal, match=f"not the expected {SHA256}"):
        http.fetch(f"{server.url}/file", SHA256)
    assert list(cache_path(SHA256).parent.iterdir()) == []
    assert http.fetch(f"{server.url}/file", SHA256) == cached(SHA256)


def test_a_damaged_cache_entry_counts_as_absent(server, http):
    server.script["/file"] = GOOD
    http.fetch(f"{server.url}/file", SHA256).write_bytes(b"damaged")
    assert cached(SHA256) is None


def test_a_reply_is_bounded_after_unpacking(server, http):
    server.script["/file"] = Answer(200, gzip.compress(bytes(2**22)), (("Content-Encoding", "gzip"),))
    with pytest.raises(HttpError, match="over 1000 bytes"):
        http.request(f"{server.url}/file", limit=1000)


def test_a_server_with_no_range_support_is_not_read_whole(server, http):
    server.script["/file"] = GOOD._replace(fault="stall")
    reply = http.request(f"{server.url}/file", {"Range": "bytes=0-9"})
    assert (reply.status, reply.body) == (200, b"")


@pytest.mark.parametrize("given", ["url", "header", "netrc"])
def test_credentials_follow_a_redirect_on_their_own_host_only(server, http, tmp_path, monkeypatch, given):
    (tmp_path / "netrc").write_text(
        f"machine 127.0.0.1 login ann password {'p@ss' if given == 'netrc' else 'no'}"
    )
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    login = "ann:p%40ss@" if given == "url" else ""
    headers = {"Authorization": basic("ann", "p@ss")} if given == "header" else {}
    with Server({"/file": GOOD}) as other:
        server.script = {"/a": redirect("/b"), "/b": redirect(f"http://localhost:{other.server_port}/file")}
        assert http.request(f"http://{login}{server.host}/a", headers).body == DATA
    assert [asked.headers["Authorization"] for asked in server.asked] == [basic("ann", "p@ss")] * 2
    assert "Authorization" not in other.asked[0].headers


def test_a_form_follows_no_redirect(server, http):
    with Server() as other:
        server.script["/token"] = redirect(f"{other.url}/token", 307)
        with pytest.raises(HttpError):
            http.request(f"{server.url}/token", method="POST", data={"refresh_token": "hunter2"})
    assert other.asked == []
