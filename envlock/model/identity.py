"""Two hashes: of what the file asks for, and of what goes into the image."""

import hashlib
import json
import re
from typing import Any

from envlock.model.archs import Arch
from envlock.model.codec import EMPTY, encode
from envlock.model.direct import without_credentials
from envlock.model.lock import Lock
from envlock.model.spec import Spec
from envlock.model.spec.image import ImageSpec
from envlock.model.spec.pools import Pool
from envlock.model.spec.python import PythonSpec


def canonical_json(data: Any) -> str:
    return json.dumps(data, sort_keys=True, indent=1) + "\n"


def digest_of(text: str) -> str:
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def is_for(lock: Lock, spec: Spec) -> bool:
    """Say whether the lock was solved for a top that means the same as this one."""
    return lock.inputs == inputs_digest(spec, sealed=lock.seal is not None)


def with_seal(lock: Lock, spec: Spec) -> Lock:
    """Return the lock as `solve` writes it for this top."""
    lock = lock._replace(inputs=inputs_digest(spec))
    return lock._replace(seal=seal_of(lock))


def seal_of(lock: Lock) -> str:
    """Hash all that the lock says. This tells of edits and merges; it is no signature."""
    data = encode(lock._replace(seal=None), defaults=False)
    return digest_of(json.dumps(data, sort_keys=True))


def inputs_digest(spec: Spec, *, sealed: bool = True) -> str:
    """Hash the meaning of the keys that bear on solving: not their order, spelling, defaults or comments.

    The first release wrote no seal. Its hash differs, so no lock passes for its own by losing a line.
    """
    spec = spec if sealed else _as_first_read(spec)
    solved = Spec(
        pools=tuple(sorted(map(_pool_meaning, spec.pools), key=lambda pool: pool.name)),
        image=_solved_image(spec.image),
        python=_python_meaning(spec.python),
        torch=spec.torch,
        build=spec.build._replace(
            arch_list=(";".join(spec.build.arch_list),) if spec.build.arch_list else (),
            requires=tuple(sorted(set(spec.build.requires))),
            env=EMPTY,
            template=None,
        ),
        policy=spec.policy._replace(capabilities=tuple(sorted(set(spec.policy.capabilities)))),
        capabilities={k: v for k, v in spec.capabilities.items() if k in spec.policy.capabilities},
    )
    return digest_of(canonical_json(encode(solved, defaults=False)) + ("sealed" if sealed else ""))


def _python_meaning(python: PythonSpec) -> PythonSpec:
    def as_set(items: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(set(map(without_credentials, items))))

    return python._replace(
        packages=as_set(python.packages),
        requirements=as_set(python.requirements),
        extras=as_set(python.extras),
        groups=as_set(python.groups),
        constraints=as_set(python.constraints),
        overrides=as_set(python.overrides),
        find_links=as_set(python.find_links),
    )


def _solved_image(image: ImageSpec) -> ImageSpec:
    """Return the image's keys without the team's own layers, which need no new solve."""
    return ImageSpec(
        platform=image.platform,
        cuda=image.cuda,
        variant=image.variant,
        cudnn=image.cudnn,
        distro=image.distro,
        base=image.base,
        apt=tuple(sorted(set(image.apt))),
        system=image.system,
        rdma=image.rdma,
    )


def _as_first_read(spec: Spec) -> Spec:
    """Return the spec as the first release read it.

    To the first release, `torch_compile = false` was the same as leaving the key out.
    """
    return spec._replace(build=spec.build._replace(torch_compile=spec.build.torch_compile or None))


def _pool_meaning(pool: Pool) -> Pool:
    gpus = {str(Arch.match(gpu) or re.sub(r"[\W_]+", "", gpu.lower())) for gpu in pool.gpus}
    return Pool(tuple(sorted(gpus)), pool.name, pool.driver)


def image_manifest(spec: Spec, lock: Lock) -> str:
    """Return the lock as the image carries it: all that decides the image's contents.

    The pools and the wishes that only steered the solver are left out, so a driver upgrade that moves nothing
    else keeps the image.
    """
    spec = spec if lock.seal else _as_first_read(spec)
    image = spec.image._replace(platform=None, cuda=None, variant=None, cudnn=None, distro=None, base=None)
    image = image._replace(apt=tuple(sorted(set(image.apt))))
    build = spec.build._replace(extensions=(), arch_list=(), arch_policy="future", builder=None, requires=())
    data = encode(lock._replace(hosts=(), requested=(), seal=None, stated=None), defaults=False)
    del data["inputs"]
    sections = {"image": encode(image, defaults=False), "build": encode(build, defaults=False)}
    return canonical_json({"format": spec.format, "name": spec.name, "lock": data, **sections})


def lock_id(spec: Spec, lock: Lock) -> str:
    """Return the lock's identity, as image labels and validation records name it."""
    return digest_of(image_manifest(spec, lock))
