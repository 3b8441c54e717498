"""Builds that share one cache of layers."""

import threading
from types import SimpleNamespace

from envlock.image.assemble.maker import Maker
from envlock.image.assemble.store import open_store
from envlock.image.assemble.tar import from_bytes
from envlock.image.assemble.tasks import in_background


def test_a_build_waits_for_the_layer_that_another_is_making(tmp_path):
    key = tmp_path.name
    has_started = threading.Event()
    is_waiting = threading.Event()
    fills = []

    def fill(writer):
        fills.append(writer)
        has_started.set()
        assert is_waiting.wait(60)
        writer.add(*from_bytes("file", b"text"))

    def note(line):
        if "waiting for another build" in line:
            is_waiting.set()

    def build():
        with open_store() as store:
            return Maker(store, SimpleNamespace(check_open=lambda: None), note).layer(key, "a layer", fill)

    first = in_background(build)
    assert has_started.wait(60)

    assert build() == first.result()
    assert len(fills) == 1
