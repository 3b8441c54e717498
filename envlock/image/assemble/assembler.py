"""Assemble an image: go through the recipe, and find or make each layer."""

import posixpath
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial

from envlock.containers.engine import ImageInfo
from envlock.containers.labels import MANIFEST_PATH, VENV
from envlock.image.assemble import jobs
from envlock.image.assemble.config import base_variables, image_config, step_variables
from envlock.image.assemble.image import Assembled, LayerBlob, image_of
from envlock.image.assemble.maker import Maker
from envlock.image.assemble.order import Order
from envlock.image.assemble.outline import as_members, stand_ins_of
from envlock.image.assemble.packages import PackageLayers
from envlock.image.assemble.store import LayerWriter, key_of
from envlock.image.assemble.tar import Member, from_bytes
from envlock.image.assemble.tasks import in_background, results_of
from envlock.image.assemble.tree import Tree
from envlock.image.assemble.workshop import Bench
from envlock.image.recipe import Layer, recipe
from envlock.image.render.environment import HOME, user_script, workdir_of
from envlock.image.render.files import finish_arguments, image_labels
from envlock.model.identity import image_manifest
from envlock.rules.capabilities.check import has_compiler

_OF_PACKAGES = ("wheels", "python", "apt", "source", "project")
_WORTH_A_LOAD = 200 * 10**6
_LISTING_TITLE = "reading the image's folders"


class Assembler:
    """Makes one image.

    The engine never sees the wheels' layers unless a step needs them. What else must run does so in a sketch
    of the image: the base, the apt packages, Python, and those of the team's files that could matter to it.
    """

    def __init__(self, order: Order, maker: Maker) -> None:
        self._order = order
        self._spec = order.spec
        self._lock = order.lock
        self._maker = maker
        self._packages = PackageLayers(order, maker)
        self._base = order.supplies.base(order.lock.base_facts)
        self._workdir = workdir_of(order.spec)

        compiles = has_compiler(order.spec, order.lock, order.facts)
        self._variables = step_variables(order.spec, order.lock, self._base, compiles)

        # Both grow as the recipe is followed.
        self._layers: dict[str, LayerBlob] = {}
        self._sketch: list[LayerBlob] = []
        self._tree: Tree | None = None

    def assemble(self, *, will_load: bool) -> Assembled:
        """Return the image. Meanwhile the engine starts on its lowest layers, or on those of its stand-in."""
        layers = [layer for layer in recipe(self._lock, self._spec.image) if layer.kind != "base"]

        # The layers of packages hardly depend on each other, so they are all made at once.
        of_packages = [layer for layer in layers if layer.kind in _OF_PACKAGES]
        started = [in_background(partial(self._packages.make, layer)) for layer in of_packages]
        if will_load:
            in_background(partial(self._load_early, started))
        else:
            in_background(self._load_system)
        made = dict(zip([layer.name for layer in of_packages], results_of(started), strict=True))

        in_turn = {
            "finish": self._finish,
            "workdir": self._make_workdir,
            "copy": self._copy,
            "step": self._step,
            "user": self._user,
            "lock": self._lock_file,
        }
        for layer in layers:
            self._layers[layer.name] = made.get(layer.name) or in_turn[layer.kind](layer)
        return self._image_of(self._layers)

    def load(self, image: Assembled) -> ImageInfo:
        with self._maker.timed("loading the image"):
            return self._maker.workshop.load(image, self._base)

    def load_with_stand_ins(self) -> ImageInfo:
        """Load the assembled image with the outlines of its packages in their place. That can be checked."""
        outlined = [layer for layer in self._layers.values() if layer.outline]
        # The engine has the system's layers in this order already.
        layers = {layer.key: layer for layer in self._packages.system(self._lock.build.final).layers}
        layers |= {layer.key: layer for layer in self._layers.values() if not layer.outline}
        stand_ins = stand_ins_of(outlined)
        layers["stand-ins"] = self._maker.store.write(
            key_of("stand-ins", stand_ins), lambda writer: writer.add_all(as_members(stand_ins))
        )
        return self._maker.workshop.load(self._image_of(layers), self._base)

    def _load_early(self, started: Sequence[Future[LayerBlob]]) -> None:
        """Load the large layers as they are finished. A failure here shows again when the image is loaded."""
        layers: list[LayerBlob] = []
        waiting = 0
        has_begun = False
        for future in started:
            if waiting > _WORTH_A_LOAD and not future.done():
                self._maker.workshop.load(Bench(self._base, layers).image, self._base)
                waiting = 0
                has_begun = True
            layers.append(future.result())
            waiting += layers[-1].size

        if has_begun:
            self._maker.workshop.load(Bench(self._base, layers).image, self._base)

    def _load_system(self) -> None:
        """Load what the image's stand-in will lie on. A failure here shows again when that is loaded."""
        self._maker.workshop.image_for(self._packages.system(self._lock.build.final))

    def _image_of(self, layers: dict[str, LayerBlob]) -> Assembled:
        labels = image_labels(self._spec, self._lock, self._order.own_files)
        config = image_config(self._spec, self._base, self._variables, labels, list(layers))
        return image_of(config, [*self._base.layers, *layers.values()])

    def _finish(self, _: Layer) -> LayerBlob:
        system = self._packages.system(self._lock.build.final)
        arguments = finish_arguments(self._spec, self._lock)
        stand_ins = [each for each in stand_ins_of(self._layers.values()) if each.kind != "metadata"]
        job = jobs.finish_job(arguments, as_members(stand_ins), base_variables(self._base))

        key = key_of("finish", system.identity, arguments, stand_ins)
        layer = self._maker.layer_of_job(key, "registering libraries", lambda: (system, job))
        self._sketch = [*system.layers, layer]
        return layer

    def _make_workdir(self, _: Layer) -> LayerBlob:
        # Only the whole image has the folders that the packages made.
        targets = [self._workdir, *(copy.to for copy in self._spec.image.copy)]
        is_in_venv = any(f"{posixpath.normpath(target)}/".startswith(f"{VENV}/") for target in targets)
        if is_in_venv:
            self._sketch = list(self._layers.values())

        self._tree = self._read_tree()
        layer = self._small_layer(self._tree.plan_folder(self._workdir))
        self._sketch.append(layer)
        return layer

    def _copy(self, layer: Layer) -> LayerBlob:
        assert layer.copy and self._tree
        source, names = self._order.supplies.copied(layer.copy)
        members = self._tree.plan_copy(source, names, layer.copy.to)

        def fill(writer: LayerWriter) -> None:
            writer.add_all(members)
            # Otherwise the key would stand for these bytes in all later builds.
            self._order.supplies.check_unchanged()

        key = key_of("copy", self._order.own_files[layer.copy.from_], [entry for entry, _ in members])
        made = self._maker.layer(key, f"copying {layer.copy.from_}", fill)
        if self._bears_on_user(layer.copy.to):
            self._sketch.append(made)
        return made

    def _bears_on_user(self, to: str) -> bool:
        """Say whether a copy may change the accounts, or a folder above the home or the working folder.

        Leaving the others out of the sketch spares a container on each edit of the code.
        """
        assert self._tree
        target = self._tree.resolve(to)
        if not target or target.partition("/")[0] == "etc":
            return True
        return any(self._tree.resolve(path).startswith(f"{target}/") for path in (HOME, self._workdir))

    def _step(self, layer: Layer) -> LayerBlob:
        whole = Bench(self._base, list(self._layers.values()))
        job = jobs.shell_job(layer.script, self._workdir, self._variables, uses_network=True)
        key = key_of("step", whole.identity, layer.script, self._workdir, self._variables)
        made = self._maker.layer_of_job(
            key, f"running step {layer.number} of image.steps", lambda: (whole, job)
        )

        # A step may have changed anything.
        self._sketch = [*whole.layers, made]
        self._tree = None
        return made

    def _user(self, _: Layer) -> LayerBlob:
        bench = Bench(self._base, self._sketch)
        script = user_script(self._spec)
        job = jobs.shell_job(script, self._workdir, self._variables, uses_network=False)
        key = key_of("user", bench.identity, script, self._workdir)
        layer = self._maker.layer_of_job(key, "adding the user", lambda: (bench, job))

        # The lock's layer repeats the folders above it, and the working folder may be one of them.
        if f"{MANIFEST_PATH}/".startswith(f"{self._workdir.rstrip('/')}/") and self._workdir != "/":
            self._sketch.append(layer)
            self._tree = None
        return layer

    def _lock_file(self, _: Layer) -> LayerBlob:
        tree = self._tree or self._read_tree()
        text = image_manifest(self._spec, self._lock).encode()
        return self._small_layer(tree.plan_file(MANIFEST_PATH, from_bytes("", text)), text)

    def _small_layer(self, members: Sequence[Member], contents: bytes = b"") -> LayerBlob:
        """Return a layer that is quicker to write than to look for."""
        key = key_of("small", [entry for entry, _ in members], contents)
        return self._maker.store.write(key, lambda writer: writer.add_all(members))

    def _read_tree(self) -> Tree:
        bench = Bench(self._base, self._sketch)

        def list_folders() -> bytes:
            result = self._maker.store.new_path()
            self._maker.workshop.run(_LISTING_TITLE, bench, jobs.listing_job(), result)
            return result.read_bytes()

        return Tree(self._maker.store.document(key_of("folders", bench.identity), list_folders))
