"""Make the layers that hold packages: Python, apt, wheels and sources."""

import os
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from envlock.containers.labels import VENV
from envlock.image.assemble import jobs
from envlock.image.assemble.base import BaseImage
from envlock.image.assemble.config import base_variables
from envlock.image.assemble.image import LayerBlob
from envlock.image.assemble.maker import Maker
from envlock.image.assemble.order import Order
from envlock.image.assemble.outline import Outliner
from envlock.image.assemble.splice import add_wheel
from envlock.image.assemble.store import LayerWriter, key_of
from envlock.image.assemble.tar import TarWriter
from envlock.image.assemble.tasks import Once, in_background
from envlock.image.assemble.wheel_files import site_packages
from envlock.image.assemble.workshop import Bench, Job
from envlock.image.recipe import Layer, layers_seen_by, locked_layers
from envlock.image.render.environment import compiler_variables
from envlock.image.render.steps import has_python_from_apt, source_arguments
from envlock.model.build_inputs import Stage
from envlock.model.extensions import Extension
from envlock.model.identity import withhold_secrets
from envlock.model.packages import LockedPackage
from envlock.system.trees import tree_digest

_DOWNLOADS_OF_A_LAYER = 6
# Each container compiles on all cores. A second keeps them busy while the first starts or ends.
_COMPILING_AT_ONCE = max(2, (os.cpu_count() or 1) // 4)


class PackageLayers:
    """Each layer is made once, by the first thread that needs it."""

    def __init__(self, order: Order, maker: Maker) -> None:
        assert order.lock.python
        self._order = order
        self._lock = order.lock
        self._supplies = order.supplies
        self._maker = maker
        self._python = str(order.lock.python.series)
        self._once = Once()
        # The engine loads from the bottom up, and can start sooner if the lowest layers get the cores first.
        self._writing = threading.Semaphore(max(2, os.cpu_count() or 1))
        self._compiling = threading.Semaphore(_COMPILING_AT_ONCE)

    def make(self, layer: Layer) -> LayerBlob:
        """Return a layer of the recipe that is of the kind wheels, python, apt, source or project."""
        if layer.kind == "python":
            return self._python_layer(self._lock.build.final)
        if layer.kind == "apt":
            return self._apt_layer(self._lock.build.final)
        if layer.source:
            return self._once(layer.name, partial(self._source_layer, layer.source))
        return self._once(layer.name, partial(self._wheels_layer, layer))

    def base_of(self, stage: Stage) -> BaseImage:
        locked = self._lock.base_facts
        if stage.name == "builder" and self._lock.builder:
            locked = self._lock.builder
        return self._supplies.base(locked)

    def system(self, stage: Stage) -> Bench:
        """Return a stage's base with its apt packages and its Python."""
        layers = [self._python_layer(stage)]
        if stage.apt_wanted:
            layers.insert(0, self._apt_layer(stage))
        return Bench(self.base_of(stage), layers, kept=True)

    def _tools(self) -> Bench:
        """Return the least that has the image's Python, so that compiling need not wait for apt."""
        stage = self._lock.build.final
        if self._python_needs_apt(stage):
            return self.system(stage)
        return Bench(self.base_of(stage), [self._python_layer(stage)], kept=True)

    def _python_needs_apt(self, stage: Stage) -> bool:
        if stage.python or not stage.apt_wanted:
            return False
        return stage.name == "builder" or has_python_from_apt(self._lock)

    def _interpreter(self, stage: Stage) -> object:
        """Return what decides the bytes of a stage's Python, and so of its bytecode."""
        base = self.base_of(stage)
        settings = {name: value for name, value in base.env.items() if name.startswith("PYTHON")}
        if stage.python:
            return self._python, settings, stage.python.sha256

        debs = []
        if self._python_needs_apt(stage):
            debs = [each.sha256 for each in stage.apt if "python" in each.name]
        return self._python, settings, base.identity, debs

    def _python_layer(self, stage: Stage) -> LayerBlob:
        def prepare() -> tuple[Bench, Job]:
            base = self.base_of(stage)
            job = jobs.python_job(self._lock, stage, self._supplies.inputs(), base_variables(base))
            if self._python_needs_apt(stage):
                return Bench(base, [self._apt_layer(stage)]), job
            return Bench(base), job

        key = key_of("python", self._interpreter(stage), self._lock.build.uv)
        return self._once(key, lambda: self._maker.layer_of_job(key, "setting up Python", prepare))

    def _apt_layer(self, stage: Stage) -> LayerBlob:
        def prepare() -> tuple[Bench, Job]:
            job = jobs.apt_job(self._lock, stage, self._supplies.inputs())
            # The script that takes out apt's files needs a Python.
            if stage.python:
                return Bench(self.base_of(stage), [self._python_layer(stage)], kept=True), job
            return Bench(self.base_of(stage)), job

        key = key_of("apt", self.base_of(stage).identity, stage.apt)
        title = "installing apt packages" if stage.name == "final" else "installing compilers"
        return self._once(key, lambda: self._maker.layer_of_job(key, title, prepare))

    def _wheels_layer(self, layer: Layer) -> LayerBlob:
        stage = self._lock.build.final
        name = layer.name.removeprefix("wheel-")

        def fill(writer: LayerWriter) -> None:
            downloads = self._download(layer.wheels)
            sources = self._maker.store.new_path()
            with self._writing, sources.open("wb") as stream:
                to_compile = TarWriter(stream.write)
                # Where two wheels have a path, the first to write it wins: the last by name.
                for package in sorted(downloads, reverse=True):
                    add_wheel(writer, to_compile, downloads[package].result(), self._python)
                to_compile.close()

            if to_compile.files:
                bench = self._tools()
                job = jobs.bytecode_job(self._python, sources, base_variables(bench.base))
                with self._compiling:
                    self._maker.add_result(writer, f"compiling bytecode: {name}", bench, job)
            sources.unlink()

        hashes = {package: wheel.sha256 for package, wheel in layer.wheels.items()}
        key = key_of("wheels", hashes, self._interpreter(stage), self._lock.runtime.writable)
        return self._maker.layer(key, f"installing wheels: {name}", fill, self._outliner())

    def _source_layer(self, source: Extension) -> LayerBlob:
        lock = self._lock
        stage = lock.build.final if source.language == "python" else lock.build.builder
        tools = lock.extensions.tools_of(source)
        by_name = {layer.name: layer for layer in locked_layers(lock)}
        seen = [self.make(by_name[name]) for name in layers_seen_by(lock, source)]

        base = self.base_of(stage)
        variables = base_variables(base)
        variables["PATH"] = f"{VENV}/bin:{variables['PATH']}"
        if stage.name == "builder":
            variables |= compiler_variables(lock, self._order.facts)
        variables |= withhold_secrets(self._order.spec).build.env

        # The team's own project is not locked, so only its files tell what it is.
        tree = self._maker.store.new_path()
        files = source.sha256
        if not files:
            self._supplies.place_source(source, tree)
            files = tree_digest(tree, jobs.files_below(tree))

        def prepare() -> tuple[Bench, Job]:
            downloads = self._download(tools)
            if not tree.exists():
                self._supplies.place_source(source, tree)
            wheels = {name: download.result() for name, download in downloads.items()}
            everything = {**variables, **self._supplies.secret_variables()}
            job = jobs.source_job(lock, source, tree, wheels, self._supplies.inputs(), everything)

            bench = self._tools() if stage.name == "final" else self.system(stage)
            return bench._replace(layers=[*bench.layers, *seen]), job

        key = key_of(
            "source",
            [files, source_arguments(source, lock), {name: wheel.sha256 for name, wheel in tools.items()}],
            [base.identity, stage, lock.build.uv, variables, [layer.diff_id for layer in seen]],
            lock.runtime.writable,
        )
        return self._maker.layer_of_job(key, f"building {source.name}", prepare, self._outliner())

    def _download(self, wheels: Mapping[str, LockedPackage]) -> dict[str, Future[Path]]:
        """Start to fetch wheels, a few at a time."""
        room = threading.Semaphore(_DOWNLOADS_OF_A_LAYER)

        def fetch(name: str) -> Path:
            with room:
                self._maker.workshop.check_open()
                return self._supplies.wheel(name, wheels[name])

        return {name: in_background(partial(fetch, name)) for name in sorted(wheels, reverse=True)}

    def _outliner(self) -> Outliner:
        return Outliner(site_packages(self._python), self._lock.runtime.writable, self._maker.store.scratch)
