"""An image is pushed and removed from the engine. Then `validate` pulls it by its lock, and it passes."""

import json
import shutil

from bench import Bench


def run(bench: Bench) -> str:
    project = bench.plain("pulled")
    project.set("image", "repository", f"{bench.args.registry}/envlock/pulled")
    # An image of its own, since the other scenarios still need the plain one.
    project.set("image", "env", {"SCENARIO": "pulled"})

    pushing = project.envlock("build", "--network", "host", "--push", "--json")
    built = json.loads(pushing.out)
    bench.run("docker", "rmi", "--force", built["id"])
    bench.run("docker", "image", "inspect", built["id"], code=1)
    shutil.rmtree(project.folder / ".envlock" / "builds")

    validating = project.validate().expect("verdict: works")
    bench.run("docker", "image", "inspect", built["id"])
    record = project.record_of(validating)
    assert not record["partial"] and record["gpu"] == bench.gpu
    assert built["digest"] in record["image_digests"], "the record names another image"
    return f"{built['digest'][:19]} was pushed, pulled and validated in {validating.seconds:.0f} s"
