"""Find a layer by its key, or make it and say how long that took."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from envlock.image.assemble.image import LayerBlob
from envlock.image.assemble.outline import Outliner
from envlock.image.assemble.store import LayerWriter, Store
from envlock.image.assemble.tar import TarWriter, from_archive
from envlock.image.assemble.workshop import Bench, Job, Workshop
from envlock.system.progress import Progress


class Maker:
    def __init__(self, store: Store, workshop: Workshop, progress: Progress) -> None:
        self.store = store
        self.workshop = workshop
        self._progress = progress
        self._numbers = itertools.count(1)

    def layer(
        self, key: str, title: str, fill: Callable[[LayerWriter], None], outliner: Outliner | None = None
    ) -> LayerBlob:
        """Return the layer with a key. Only if there is none is `fill` called, to add its members."""
        if layer := self.store.find(key):
            return layer

        with self.store.claim(key, lambda: self._tell(f"     {title}: waiting for another build ...")):
            if layer := self.store.find(key):
                return layer
            with self.timed(title):
                return self.store.write(key, fill, outliner)

    def layer_of_job(
        self, key: str, title: str, prepare: Callable[[], tuple[Bench, Job]], outliner: Outliner | None = None
    ) -> LayerBlob:
        """Return the layer with a key. Only if there is none is a job prepared and run for it."""
        return self.layer(key, title, lambda writer: self.add_result(writer, title, *prepare()), outliner)

    def add_result(self, writer: TarWriter, title: str, bench: Bench, job: Job) -> None:
        """Run a job, and add the files that it changed to a layer."""
        result = self.store.new_path()
        self.workshop.run(title, bench, job, result)
        writer.add_all(from_archive(result))
        result.unlink()

    @contextmanager
    def timed(self, title: str) -> Iterator[None]:
        started = time.monotonic()
        self._tell(f"     {title} ...")
        yield
        self._tell(f"[{next(self._numbers):>2}] {title}: {time.monotonic() - started:.1f} s")

    def _tell(self, line: str) -> None:
        # After another layer has failed, the error is the last thing to show.
        self.workshop.check_open()
        self._progress(line)
