"""Hash what the file asks for (the lock's `inputs`), and what goes into the image (the lock id)."""

import hashlib
import json
import re
from typing import Any

from envlock.model.archs import Arch
from envlock.model.codec import EMPTY, encode
from envlock.model.lock import Lock
from envlock.model.secrets import is_withheld, without_credentials
from envlock.model.spec import Spec
from envlock.model.spec.image import ImageSpec
from envlock.model.spec.pools import Pool
from envlock.model.spec.python import PythonSpec

# templates/tools/sources.py knows this word too.
WITHHELD = "withheld"


def canonical_json(data: Any) -> str:
    return json.dumps(data, sort_keys=True, indent=1) + "\n"


def digest_of(text: str) -> str:
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def is_for(lock: Lock, spec: Spec) -> bool:
    """Return whether the lock matches the spec."""
    return lock.inputs == inputs_digest(spec, sealed=lock.seal is not None)


def with_seal(lock: Lock, spec: Spec) -> Lock:
    """Return the lock with the hash of the spec that it was solved for, and with its seal."""
    lock = lock._replace(inputs=inputs_digest(spec))
    return lock._replace(seal=seal_of(lock))


def seal_of(lock: Lock) -> str:
    """Hash the whole lock. The hash reveals an edit or a merge; it is no signature."""
    data = encode(lock._replace(seal=None), defaults=False)
    return digest_of(json.dumps(data, sort_keys=True))


def inputs_digest(spec: Spec, *, sealed: bool = True) -> str:
    """Hash the meaning of the keys that bear on solving: not their order, spelling, defaults or comments.

    Unsealed locks use another hash, so that a lock cannot pass for one by losing its seal.
    """
    spec = spec if sealed else _for_unsealed_lock(spec)
    solved = Spec(
        pools=tuple(sorted(map(_pool_meaning, spec.pools), key=lambda pool: pool.name)),
        image=_solved_image(spec.image),
        python=_python_meaning(spec.python),
        torch=spec.torch,
        build=spec.build._replace(
            extensions=tuple(map(without_credentials, spec.build.extensions)),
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


def _for_unsealed_lock(spec: Spec) -> Spec:
    """Return the spec as an unsealed lock means it: `torch_compile = false` is the same as no key."""
    return spec._replace(build=spec.build._replace(torch_compile=spec.build.torch_compile or None))


def _pool_meaning(pool: Pool) -> Pool:
    gpus = {str(Arch.match(gpu) or re.sub(r"[\W_]+", "", gpu.lower())) for gpu in pool.gpus}
    return Pool(tuple(sorted(gpus)), pool.name, pool.driver)


def image_contents(spec: Spec, lock: Lock) -> dict[str, Any]:
    """Return all that decides the image's contents. It may hold secrets, so it is never written as it is.

    The pools and the wishes that only steered the solver are left out, so a driver upgrade that moves nothing
    else keeps the image.
    """
    spec = spec if lock.seal else _for_unsealed_lock(spec)
    image = spec.image._replace(platform=None, cuda=None, variant=None, cudnn=None, distro=None, base=None)
    image = image._replace(apt=tuple(sorted(set(image.apt))), repository=None)
    build = spec.build._replace(extensions=(), arch_list=(), arch_policy="future", builder=None, requires=())
    data = encode(lock._replace(hosts=(), requested=(), seal=None, stated=None), defaults=False)
    del data["inputs"]
    sections = {"image": encode(image, defaults=False), "build": encode(build, defaults=False)}
    return {"format": spec.format, "name": spec.name, "lock": data, **sections}


def lock_id(spec: Spec, lock: Lock) -> str:
    """Return the lock's identity, as image labels and validation records name it."""
    return digest_of(canonical_json(image_contents(spec, lock)))


def image_manifest(spec: Spec, lock: Lock) -> str:
    """Return the text of the image's lock.json, whose hash is the lock id.

    The values of build.env stay out of the image. Where there are any, the text states the id instead.
    """
    contents = image_contents(spec, lock)
    if spec.build.env:
        contents["build"]["env"] = dict.fromkeys(spec.build.env, WITHHELD)
        contents["id"] = lock_id(spec, lock)
    return canonical_json(contents)


def id_in_manifest(text: str) -> str:
    """Return the lock id of an image's lock.json."""
    stated = re.search(r'(?m)^ "id": "(sha256:\w+)"', text)
    return stated[1] if stated else digest_of(text)


def withhold_secrets(spec: Spec) -> Spec:
    """Return the spec as a Dockerfile or a diff shows it, with a short hash for each secret of build.env.

    The hash changes with the value, so that the engine compiles again.
    """
    env = dict(spec.build.env)
    for name, value in env.items():
        if is_withheld(name, value):
            env[name] = f"{WITHHELD}:{hashlib.sha256(value.encode()).hexdigest()[:6]}"
    return spec._replace(build=spec.build._replace(env=env))


def default_tag(spec: Spec, identity: str) -> str:
    """Return the name that the image of the lock with this id gets, unless it is given another."""
    return f"{spec.name}:{identity.removeprefix('sha256:')[:12]}"
