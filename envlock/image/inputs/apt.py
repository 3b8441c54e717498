"""apt packages: chosen by the base's own apt, which checks the signatures of its archives."""

import os
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from email.utils import parsedate
from pathlib import Path
from typing import NamedTuple

from envlock.containers.engine import Engine
from envlock.image.base.contents import paragraphs
from envlock.model.build_inputs import AptPackage
from envlock.model.codec import decode
from envlock.model.errors import InputError, SurroundingsError
from envlock.model.secrets import redact
from envlock.system.settings import Settings

# The root of a distro's own archive, up to any "-security". Both Python and `sed -E` read this.
DISTRO_ROOT = r"https?://[^/ ]+/(ubuntu-ports|ubuntu|debian)"
_PROXIES = ("http_proxy", "https_proxy", "no_proxy")
_NO_UPDATE = 91
_NO_PLAN = 92
_SCRIPT = rf"""
apt-get update -qq </dev/null || [ -n "$(ls /var/lib/apt/lists | grep Packages)" ] || exit {_NO_UPDATE}
for name in $optional; do
    if apt-cache show "$name" 2>/dev/null | grep -q ^Filename || apt-get install -s "$name" >/dev/null 2>&1
    then set -- "$@" "$name"; else echo "Unavailable: $name"; echo; fi
done

# Only the distro's own fixes are taken unasked. Another archive, such as NVIDIA's, would move CUDA.
[ -z "$fix_all" ] || fixes="$fixes $(apt-get upgrade --simulate -q --with-new-pkgs </dev/null |
    sed -nE 's/^Inst ([^ :]+) \[[^]]*\] \([^ ]+ (.*, )?(Debian|Ubuntu).*/\1/p')"
for name in $fixes; do
    dpkg-query -W -f '${{Status}}' "$name" 2>/dev/null | grep -q ' installed' || continue
    echo "Installed: $name"; echo
    case " $pinned " in *" $name "*) ;; *) set -- "$@" "$name" ;; esac
done

# A package that the base holds stays at its version, unless another version is asked for.
held=$(apt-mark showhold | xargs -r dpkg-query -W -f '${{Package}}=${{Version}}\n')
for name; do
    for each in $held; do [ "${{each%%=*}}" != "$name" ] || name=$each; done
    shift; set -- "$@" "$name"
done

plan() {{
    apt-get install --simulate -q --no-install-recommends -o APT::Cmd::Pattern-Only=true "$@" \
        </dev/null >/tmp/plan 2>&1
}}
# A -dev package needs the very version of its library, so prefer the held versions and try again.
plan_with_held_versions() {{
    for each in $held; do
        printf 'Package: /./\nPin: version %s\nPin-Priority: 999\n\n' "${{each#*=}}"
    done >/etc/apt/preferences.d/00-envlock
    plan "$@"
}}
plan "$@" || plan_with_held_versions "$@" || {{ cat /tmp/plan; echo Held: $held; exit {_NO_PLAN}; }}

sed -nE 's/^Inst ([^ ]+) (\[[^]]*\] )?\(([^ ]+) .*/\1=\3/p' /tmp/plan | xargs -r apt-cache show || exit
grep -hs '^Date:' /var/lib/apt/lists/*Release || true
"""


class AptUpgrade(NamedTuple):
    """The packages that are to move: `names`, or `everything`. Of the base's, the `pinned` ones stay."""

    everything: bool = False
    names: tuple[str, ...] = ()
    pinned: tuple[str, ...] = ()

    @property
    def is_asked_for(self) -> bool:
        return self.everything or bool(self.names)


class AptResolution(NamedTuple):
    """`day` is when the archives last changed. `control` has each package's fields, such as Depends.

    `in_base` are those of the packages to upgrade that the image holds already.
    """

    packages: tuple[AptPackage, ...]
    day: str | None
    unavailable: tuple[str, ...]
    control: Mapping[str, Mapping[str, str]]
    in_base: tuple[str, ...]


def resolve_apt(
    wanted: Sequence[str],
    image: str,
    engine: Engine,
    settings: Settings,
    optional: Sequence[str] = (),
    upgrade: AptUpgrade | None = None,
) -> AptResolution:
    """Return what installing `wanted` would add to an image. `InputError` if apt finds no way to.

    Those of them that are `optional` are left out if the archives lack them.
    """
    required = [name for name in wanted if name not in optional]
    upgrade = upgrade or AptUpgrade()
    variables = {
        "optional": " ".join(set(wanted) & set(optional)),
        "fix_all": "yes" if upgrade.everything else "",
        "fixes": " ".join(upgrade.names),
        "pinned": " ".join(upgrade.pinned),
    }
    arguments = [f"set -- {shlex.join(required)}"]
    arguments += [f"{name}={shlex.quote(value)}" for name, value in variables.items()]

    # The script goes in on standard input, so that a mirror's password is in no command line or container.
    script = "\n".join((*_preamble(settings), *arguments, _SCRIPT))
    ran = engine.run(
        image,
        ["sh"],
        options=["--user=0"],
        network="host",
        stdin=script.encode(),
        timeout=settings.timeout * 20,
    )
    said = redact(f"{ran.out}\n{ran.err}")
    unreached = re.findall(
        r"(?m)^[EW]: ((?:Failed to fetch|GPG error|The repository|Release file for).*)", said
    )
    # Without all of the distro's own lists, the answer could lack a security update.
    mirror = (settings.apt_mirror or "").rpartition("@")[2].rstrip("/")
    own = rf"(?:{re.escape(mirror) or DISTRO_ROOT})(-security)?[/ ]"
    if (ran.code and unreached) or any(re.search(own, line) for line in unreached):
        raise SurroundingsError(f"apt: {unreached[0]}", "name a mirror of the archive in ENVLOCK_APT_MIRROR")
    if ran.code == _NO_PLAN:
        causes = re.findall(r"(?m)^(?:E: | +(?=.*(?:Depends|Conflicts|Breaks):))(.*)", said)
        fix = "check the names and any versions"
        if held := re.search(r"(?m)^Held: (.+)", said):
            fix += f"; the base holds {held[1]}, so ask for packages of the same version, as NAME=VERSION"
        raise InputError(f"apt cannot install this: {'; '.join(causes)}", fix)
    if ran.code:
        raise SurroundingsError(f"apt did not run in the base: {redact(ran.complaint)}")

    control = {fields["Package"]: fields for fields in paragraphs(ran.out) if "Filename" in fields}
    days = (date(*day[:3]) for text in re.findall(r"(?m)^Date: (.*)", ran.out) if (day := parsedate(text)))
    return AptResolution(
        packages=tuple(sorted(map(_package, control.values()))),
        day=max(map(date.isoformat, days), default=None),
        unavailable=tuple(sorted(re.findall(r"(?m)^Unavailable: (.+)", ran.out))),
        control=control,
        in_base=tuple(re.findall(r"(?m)^Installed: (.+)", ran.out)),
    )


def _preamble(settings: Settings) -> Iterator[str]:
    yield "export LC_ALL=C"
    for name in _PROXIES:
        if value := os.environ.get(name) or os.environ.get(name.upper()):
            yield f"export {name}={shlex.quote(value)}"

    options = [
        f'Acquire::http::Timeout "{settings.timeout:.0f}";',
        f'Acquire::Retries "{min(settings.retries, 1)}";',
    ]
    if settings.certificates and Path(settings.certificates).is_file():
        certificates = shlex.quote(Path(settings.certificates).read_text(errors="replace"))
        yield f"{{ cat /etc/ssl/certs/ca-certificates.crt 2>/dev/null; echo {certificates}; }} >/tmp/ca.crt"
        options.append('Acquire::https::CAInfo "/tmp/ca.crt";')

    yield f"echo {shlex.quote(' '.join(options))} >/etc/apt/apt.conf.d/99envlock"
    if settings.apt_mirror:
        mirror = re.sub(r"[\\&#]", r"\\\g<0>", settings.apt_mirror.rstrip("/"))
        edit = shlex.quote(rf"s#{DISTRO_ROOT}(-security)?/?( |$)#{mirror}\2\3#g")
        yield f"find /etc/apt -type f \\( -name '*.list' -o -name '*.sources' \\) -exec sed -Ei {edit} {{}} +"


def _package(fields: dict[str, str]) -> AptPackage:
    data = {"name": fields["Package"], "version": fields.get("Version"), "sha256": fields.get("SHA256")}
    try:
        rest = {"file": posixpath.normpath(fields["Filename"]), "size": int(fields["Size"])}
        return decode(AptPackage, data | rest)
    except (InputError, KeyError, ValueError):
        raise SurroundingsError(
            f"the archive gives no usable path, size and SHA-256 for {data['name']}"
        ) from None
