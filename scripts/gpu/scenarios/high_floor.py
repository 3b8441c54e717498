"""The lock's floor is above the host's driver: validation fails at the driver."""

from bench import Bench

from envlock.lockfile.disk import read_document
from envlock.model.identity import with_seal


def run(bench: Bench) -> str:
    project = bench.plain("high_floor")
    # Raised by hand: the wheelhouse holds no torch that needs a newer driver than this host's.
    floor = f"{int(bench.driver.split('.')[0]) + 10}.0"
    project.set("lock", "driver_floor", floor)
    project.build(code=1).expect("lock-edited")
    document = read_document(project.file)
    project.file.write_text(document.with_lock(with_seal(document.lock, document.spec)).text)
    project.build()
    project.validate(code=1).expect("[driver: driver-below-floor]", "verdict: fails (at fault: driver)")
    return f"floor {floor} refused as driver: driver-below-floor"
