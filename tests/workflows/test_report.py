import html
import json
import os
import re
import subprocess

import pytest

from envlock.model.archs import Arch
from envlock.model.findings import error
from envlock.model.validation import ReadCode, Trial
from tests.support.fatbins import fatbin, library
from tests.support.images import succeed
from tests.support.tools import need_tool
from tests.support.upgrades import built, edit, solved, top, validated, workload

MARKUP = '<img src=x onerror="alert(1)">'
OWN = f"[capabilities.'{MARKUP}']\nowner = '{MARKUP}'\ndescription = '{MARKUP}'"
LOOK = """<script>onload = () => document.body.textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    foreign: page.querySelectorAll("img, script, link, [src], [onerror]").length,
    across: new Set([...page.querySelector(".chain").children].map(link => link.offsetLeft)).size,
    text: page.body.innerText,
  })))</script>"""


def page_of(cli, *args):
    result = succeed(cli, "report", *args)
    return result, (cli.folder / result["path"]).read_text("utf-8")


def broken(page):
    chains = page.split("<article")[1:]
    return [re.findall(r'data-layer="(\w+)" data-state="broken"', chain) for chain in chains]


def section(page, name):
    inside = re.search(rf'(?s)<section id="{name}">(.*?)</section>', page)[1]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", inside)).split())


@pytest.fixture
def full(cli, monkeypatch):
    """A report with every section filled, and markup in every name that a user or a host can choose."""
    runs = [workload(), workload((0.125, 0.121, 0.129))]
    monkeypatch.setattr("envlock.workflows.record.run_workload", lambda *_, **__: runs.pop(0))
    for name, torch in (("v1", "2.6.0+cu124"), ("v2", "2.7.1+cu126")):
        solved(cli, top(torch, OWN, a100="A100@535.104.05", h100="H100@580", l4="L4@550"))
        built(cli.file)
        succeed(cli, "record", name, "--baseline", "-m", MARKUP)
    validated(cli.file, "h100", host=MARKUP, capabilities=(Trial("fp8", "verified"),))
    cli("promote", "fleet")
    (cli.folder / "ops").mkdir()
    (cli.folder / "ops" / f"{MARKUP}.so").write_bytes(library(fatbin("sm_80", "sm_90"), fatbin("sm_80")))
    hosts = "".join(f"node-{n},H100,{'570.86.15' if n < 9 else '580.95.05'}\n" for n in range(40))
    cli.write(f"host,gpu,driver\n{hosts}<img src=x>{'long' * 40},V100,535.104.05\n", "hosts.csv")
    return page_of(cli, "hosts.csv", "--inspect", "ops")


def test_every_section_shows_its_facts(full):
    result, page = full
    assert (result["shows"], result["left_out"]) == ("fails", [])
    assert "h100: H100 fails GPU H100 compute capability 9.0 driver 580" in section(page, "chains")
    assert broken(page) == [[], ["code"], []]
    assert "l4: L4 no conflict found" in section(page, "chains")
    assert "native sm_80 no code 1 of 2 fatbins run earlier minor sm_80" in section(page, "coverage")
    assert re.search(r"fp8 from 8.9 no hardware verified \S+ on <img", section(page, "capabilities"))
    assert "h100 40 9 drifted 580 570.86.15, 580.95.05" in section(page, "drift")
    assert re.search(r"v1 \S+ \S+ 100 ms 5 repeats v2 \S+ \S+ 125 ms 3 repeats", section(page, "history"))
    assert re.search(r"fleet stopped \w", section(page, "history"))
    assert "<img" not in page
    assert not re.search(r"://|<script|\bsrc=\"|url\(|@import", page)


@pytest.mark.slow
def test_in_a_browser_names_stay_text_and_the_page_fits_a_desktop_and_a_phone(cli, full):
    frames = "".join(
        f'<iframe width="{width}" srcdoc="{html.escape(full[1])}"></iframe>' for width in (1280, 360)
    )
    cli.write(f'<!doctype html><meta charset="utf-8">{frames}{LOOK}', "look.html")
    quiet = "--no-first-run --disable-background-networking --disable-component-update --disable-sync"
    command = [need_tool("chromium"), "--headless", "--disable-gpu", "--disable-quic", *quiet.split()]
    command += ["--no-sandbox"] if os.geteuid() == 0 else []
    command += [
        f"--user-data-dir={cli.folder / 'profile'}",
        "--dump-dom",
        (cli.folder / "look.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    desktop, phone = json.loads(html.unescape(re.search(r"(?s)<body>(.*)</body>", dom)[1]))
    assert [(seen["overflow"], seen["foreign"]) for seen in (desktop, phone)] == [(0, 0), (0, 0)]
    assert (desktop["across"], phone["across"]) == (8, 1)
    assert desktop["text"].count(MARKUP) >= 6


def test_a_lock_alone_gives_a_page_that_says_what_it_lacks(cli):
    solved(cli, top())
    result, page = page_of(cli, "--out", "public/index.html")
    assert (result["shows"], result["left_out"]) == ("works", ["binaries", "drift", "history"])
    assert broken(page) == [[]]
    assert "Not yet validated" in page
    assert "No hosts were given" in page
    assert "it shows no error" in cli("report").out


def test_the_link_that_a_new_pool_or_a_failed_validation_breaks_is_marked(cli):
    solved(cli, top(a100="A100@535.104.05", h100="H100@580"))
    validated(
        cli.file, "h100", verdict="fails", findings=(error("cudnn-conflict", "libraries", "two cuDNNs"),)
    )
    result, page = page_of(cli)
    assert (result["shows"], broken(page)) == ("fails", [[], ["libraries"]])
    validated(cli.file, "h100")
    assert page_of(cli)[0]["shows"] == "works"
    edit(cli.file, '["H100"]', '["B200"]')
    result, page = page_of(cli)
    assert broken(page) == [[], ["framework"]]
    assert {"lock-stale", "gpu-too-new"} <= {finding["code"] for finding in result["findings"]}


def test_it_needs_a_lock_and_never_overwrites_it(cli):
    cli.write(top())
    assert cli("report", "--json").codes() == ["lock-missing"]
    before = solved(cli, top()).read_bytes()
    assert cli("report", "--out", "env.lock.toml").code == cli("report", "--out", ".").code == 2
    assert cli.file.read_bytes() == before


def test_an_environment_without_torch_has_a_page(cli):
    solved(cli, "torch = false\n" + top(None))
    assert "no torch" in section(page_of(cli)[1], "chains")


def test_the_gpu_code_that_a_validation_read_is_shown(cli):
    solved(cli, top())
    code = ReadCode("/opt/venv/ops/_C.so", "a100", "A100", "native", Arch(8, 0), running=3, fatbins=4)
    validated(cli.file, gpu_code=(code,))
    _, page = page_of(cli)
    shown = section(page, "coverage")
    assert "_C.so" in shown and "read by validate" in shown and "3 of 4 fatbins run" in shown
    assert "No binaries were read" not in shown
