"""Push an image: first the blobs that the registry lacks, and only then the manifest and its tag."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from envlock.containers.registry.client import RegistryError, digest_of_bytes
from envlock.containers.registry.writer import Writer
from envlock.model.bases import Reference
from envlock.model.errors import SurroundingsError
from envlock.model.wording import size_in_words
from envlock.system.downloads import hash_file
from envlock.system.parallel import in_parallel
from envlock.system.progress import Progress, silent
from envlock.system.replies import FileBody, HttpError
from envlock.system.settings import Settings

_UPLOADS_AT_ONCE = 4
_SECONDS_BETWEEN_LINES = 5
# A new upload cannot mend these: the registry will not take such a layer.
_FINAL_REFUSALS = (405, 412, 413)


class Upload(NamedTuple):
    """A layer to push. `source` is a repository that has it.

    `file` returns its file in the cache, and is called only if the layer has to be sent.
    """

    digest: str
    size: int
    file: Callable[[], Path]
    source: str | None = None


class Pusher:
    """Pushes to the repository of an image's name. Creating one checks that the registry allows that."""

    def __init__(self, image: str, settings: Settings, progress: Progress = silent) -> None:
        self._reference = Reference.parse(image)
        self._retries = settings.retries
        self._progress = progress
        with self._explained(f"push to {self.repository}"):
            self._writer = Writer(self._reference, settings)

    @property
    def repository(self) -> str:
        return self._reference.name

    def push(self, manifest: bytes, config: bytes, layers: Sequence[Upload], tag: str) -> None:
        """Push an image. If this is cut short, the tag is as it was, and the layers that arrived stay."""
        by_digest = {layer.digest: layer for layer in layers}
        with self._explained(f"push to {self.repository}"):
            is_there = in_parallel(lambda digest: self._is_there(by_digest[digest]), list(by_digest))
        missing = [layer for digest, layer in by_digest.items() if not is_there[digest]]

        size = size_in_words(sum(layer.size for layer in missing))
        self._progress(f"pushing {len(missing)} of {len(by_digest)} layers ({size}) to {self.repository}")
        self._send_layers(missing)

        with self._explained(f"push to {self.repository}"):
            if not self._writer.has_blob(digest_of_bytes(config)):
                self._writer.upload(digest_of_bytes(config), config)
        self._put(tag, manifest)

    def tag(self, digest: str, tag: str) -> None:
        """Move a tag to an image that the repository has. No layer is read or sent."""
        with self._explained(f"read {self.repository}@{digest}", if_absent="push the image again"):
            manifest = self._writer.read_manifest(digest)
        self._put(tag, manifest)

    def _put(self, tag: str, manifest: bytes) -> None:
        fix = "if the repository's tags are immutable, choose another tag or exempt this one"
        with self._explained(f"set the tag {self.repository}:{tag}", if_refused=fix):
            self._writer.put_manifest(tag, manifest)

    def _is_there(self, layer: Upload) -> bool:
        """Say whether the repository has a layer, after asking it to mount one that it lacks."""
        if self._writer.has_blob(layer.digest):
            return True
        return layer.source is not None and self._writer.mount(layer.digest, layer.source)

    def _send_layers(self, layers: Sequence[Upload]) -> None:
        meter = _Meter(layers, self._progress)
        largest_first = sorted(layers, key=lambda layer: layer.size, reverse=True)
        pool = ThreadPoolExecutor(_UPLOADS_AT_ONCE)
        try:
            failures = list(pool.map(lambda layer: self._try_sending(layer, meter), largest_first))
        except BaseException:
            meter.stop()
            raise
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

        # Each further try has the line to itself, since GHCR ends an upload after ten minutes.
        for layer, failure in zip(largest_first, failures, strict=True):
            if failure:
                self._send_again(layer, failure, meter)

    def _send_again(self, layer: Upload, failure: HttpError, meter: "_Meter") -> None:
        for attempt in range(self._retries):
            if failure.status in _FINAL_REFUSALS:
                break
            self._progress(f"sending the layer {_short(layer)} again, after: {failure.cause}")
            time.sleep(0.25 * 2**attempt)
            again = self._try_sending(layer, meter)
            if again is None:
                return
            failure = again

        what = f"push the layer {_short(layer)} ({size_in_words(layer.size)}) to {self.repository}"
        fix = "check the registry's quota, and its limit on the size of a layer"
        with self._explained(what, if_refused=fix):
            raise failure

    def _try_sending(self, layer: Upload, meter: "_Meter") -> HttpError | None:
        """Send a layer, and return the failure if there is one."""
        file = layer.file()
        try:
            # A try that seemed to fail may have arrived.
            if not self._writer.has_blob(layer.digest):
                self._writer.upload(layer.digest, FileBody(file, meter.counter_for(layer)))
        except HttpError as problem:
            if problem.status == 400:
                _require_intact(layer, file)
            return problem
        meter.finish(layer)
        return None

    @contextmanager
    def _explained(
        self, what: str, *, if_absent: str | None = None, if_refused: str | None = None
    ) -> Iterator[None]:
        """Turn a failed request into an error that says what to do next."""
        try:
            yield
        except HttpError as problem:
            login = " ".join(filter(None, ["docker login", self._reference.registry]))
            if problem.status in (401, 403):
                fix = f"run `{login}` as someone who may push there"
                if if_refused and problem.status == 403:
                    fix = f"{if_refused}; or {fix}"
            elif problem.status == 404:
                fix = if_absent or "check the name, and create the repository if the registry needs that"
            elif problem.status is None or problem.status in (408, 429) or problem.status >= 500:
                fix = "check the way to the registry, and run it again; the layers that arrived are kept"
            else:
                fix = if_refused or "check the name, and the registry's rules for it"
            raise RegistryError(f"cannot {what}: {problem.cause}", fix, problem.status) from None


class _Meter:
    """Counts the bytes that all threads have sent, and says now and then how far they are."""

    def __init__(self, layers: Sequence[Upload], progress: Progress) -> None:
        self._sent = {layer.digest: 0 for layer in layers}
        self._total = sum(layer.size for layer in layers)
        self._progress = progress
        self._lock = threading.Lock()
        self._last_line = time.monotonic()
        self._is_stopped = False

    def counter_for(self, layer: Upload) -> Callable[[int], None]:
        """Start to count a layer from nothing."""
        self._sent[layer.digest] = 0

        def count(size: int) -> None:
            if self._is_stopped:
                raise CancelledError
            with self._lock:
                self._sent[layer.digest] += size
                if time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
                    self._tell()

        return count

    def finish(self, layer: Upload) -> None:
        with self._lock:
            self._sent[layer.digest] = layer.size
            if not self._is_stopped:
                self._progress(f"     pushed the layer {_short(layer)} ({size_in_words(layer.size)})")

    def stop(self) -> None:
        """End the uploads that are under way."""
        self._is_stopped = True

    def _tell(self) -> None:
        self._last_line = time.monotonic()
        sent = size_in_words(sum(self._sent.values()))
        self._progress(f"     sent {sent} of {size_in_words(self._total)} ...")


def _short(layer: Upload) -> str:
    return layer.digest.removeprefix("sha256:")[:12]


def _require_intact(layer: Upload, file: Path) -> None:
    if f"sha256:{hash_file(file)}" != layer.digest:
        file.unlink()
        raise SurroundingsError(f"the cached layer {file} was damaged, and is removed", "build again")
