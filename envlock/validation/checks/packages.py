"""Whether all that was asked for can be used: requirements, libraries, imports and frameworks."""

import re
from collections.abc import Iterator, Mapping, Sequence

from packaging.requirements import InvalidRequirement, Requirement

from envlock.model.archs import Arch
from envlock.model.direct import is_direct, parse_direct
from envlock.model.findings import Finding, error, note, warning
from envlock.model.lock import Lock
from envlock.model.packages import canonical_name
from envlock.model.requirement import requirement_name, without_stray_wildcards
from envlock.model.spec import Spec
from envlock.model.versions import Dotted
from envlock.model.wording import listed
from envlock.packages.targets import InstallTarget
from envlock.probe.frameworks import FRAMEWORKS
from envlock.probe.plan import NEEDS_THE_DRIVER, ProbePlan
from envlock.validation.checks.image import installed_packages
from envlock.validation.report import Outcome, ProbeReport, of_step, outcome, skipped

_FIRST_FOR_TRITON = Arch(8, 0)


def requested_packages(lock: Lock) -> list[str]:
    """Return the locked packages that the file asks for by itself, and not through another."""
    by_place = {package.url: name for name, package in lock.packages.items()}
    names = [
        by_place.get(parse_direct(text).location, "") if is_direct(text) else requirement_name(text)
        for text in lock.requested
    ]
    names = [
        lock.replaced.get(name, name) for name in names if name in lock.packages or name in lock.replaced
    ]
    names += [
        source.name
        for source in lock.extensions.all
        if not (lock.packages.get(source.name) and lock.packages[source.name].via)
    ]
    return [name for name in dict.fromkeys(names) if name != "torch"]


def with_package_checks(plan: ProbePlan, spec: Spec, lock: Lock) -> ProbePlan:
    chosen = {canonical_name(name): modules for name, modules in spec.validate.imports.items()}
    imports = {name: chosen.get(name) for name in (*requested_packages(lock), *chosen)}
    frameworks = [
        name
        for name, framework in FRAMEWORKS.items()
        if any(re.fullmatch(framework.package, each) and chosen.get(each) != () for each in lock.packages)
        and (lock.torch or not framework.uses_torch)
        and (name != "triton" or lock.runtime.compiler)
    ]
    compiles = "triton" in frameworks and "torch.compile" not in plan.trials and (lock.torch or ()) >= (2,)
    return plan._replace(
        imports={name: modules for name, modules in imports.items() if modules != ()},
        with_torch=[
            name for name in imports if "torch" in lock.packages and name in lock.packages["torch"].via
        ],
        teams_own=[source.name for source in lock.extensions.all if source.source.startswith(".")],
        libraries=list(lock.runtime.libraries),
        frameworks=frameworks,
        trials=[*plan.trials, *(["torch.compile"] if compiles else [])],
    )


def check_requirements(report: ProbeReport, lock: Lock) -> Outcome:
    step = report.step("requirements")
    if not (step.ok and report.step("image").ok):
        return of_step("requirements", "python", step)
    findings = _unmet(step.data["requires"], installed_packages(report), report, lock)
    return outcome(
        "requirements", "python", "every installed package has what it requires", findings, step.seconds
    )


def _unmet(
    requires: Mapping[str, Sequence[str]], installed: Mapping[str, str], report: ProbeReport, lock: Lock
) -> Iterator[Finding]:
    """Follow the extras from what was requested. An override or a stand-in excuses its package."""
    python = Dotted(re.split(r"[^0-9.]", report.step("image").data["python"])[0])
    markers = InstallTarget(python, lock.platform).markers
    excused = {*lock.overridden, *lock.replaced}
    asked = [need for text in lock.requested if (need := _parsed(text))]
    pending = [(name, "") for name in requires] + [
        (canonical_name(each.name), extra) for each in asked for extra in each.extras
    ]
    seen = set(pending)
    while pending:
        owner, extra = pending.pop()
        for need in filter(None, map(_parsed, requires.get(owner, ()))):
            name = canonical_name(need.name)
            if name in excused or (need.marker and not need.marker.evaluate({**markers, "extra": extra})):
                continue
            if name not in installed or not _admits(need, installed[name], lock):
                has = f"has {name} {installed[name]}" if name in installed else "lacks it"
                wanted = f"{need.name}{need.specifier}"
                message = f"{owner} requires {wanted}, and the image {has}"
                is_built = any(source.name == owner for source in lock.extensions.all)
                code = "extension-requirement" if is_built else "requirement-unmet"
                yield error(code, "python", message, f'add "{wanted}" to python.packages')
            more = {(name, each) for each in need.extras} - seen
            seen |= more
            pending += more


def _admits(need: Requirement, version: str, lock: Lock) -> bool:
    """Say whether an installed version meets a requirement.

    A prebuilt wheel's metadata may lack the label that its name and the lock have.
    """
    locked = lock.packages.get(canonical_name(need.name))
    same = [locked.version] if locked and locked.version.partition("+")[0] == version else []
    return any(need.specifier.contains(each, prereleases=True) for each in (version, *same))


def _parsed(text: str) -> Requirement | None:
    try:
        return Requirement(without_stray_wildcards(text))
    except InvalidRequirement:
        return None


def check_system(report: ProbeReport, lock: Lock) -> Outcome:
    step = report.step("system")
    if not step.ok:
        return of_step("system libraries", "libraries", step)
    findings = [
        error(
            "system-library-missing",
            "libraries",
            f"{listed(lock.runtime.libraries[soname])} needs {soname}, which does not load: {cause}",
            "add the package that `envlock solve` names to image.apt",
        )
        for soname, cause in step.data["failures"].items()
    ]
    detail = "the packages need none beyond the base's"
    if lock.runtime.libraries:
        detail = f"loaded {listed(list(lock.runtime.libraries))}"
    return outcome("system libraries", "libraries", detail, findings, step.seconds)


def check_imports(report: ProbeReport, plan: ProbePlan) -> Outcome:
    """Judge the import of each requested package. If none was imported, the row is no pass."""
    imported = []
    empty = []
    left = []
    findings = []
    for name in plan.imports:
        step = report.step(f"import {name}")
        if step.ok and step.data["modules"]:
            imported.append(name)
        elif step.ok:
            empty.append(name)
        elif not step.ran or (
            plan.device == "none" and re.search(NEEDS_THE_DRIVER, step.error + step.output)
        ):
            left.append(name)
        else:
            fix = f'pass this to `envlock explain -`; to import another module, set validate.imports."{name}"'
            findings.append(
                error("import-failed", "python", f"{name} does not import: {step.complaint}", fix)
            )

    findings += _nothing_to_import(empty, plan)
    if left:
        message = f"{listed(left, 8)} could not be imported without the driver or torch"
        findings.append(note("import-left", "python", message, "run `envlock validate` on a GPU host"))

    tried = [FRAMEWORKS[name].package for name in plan.frameworks if report.step(f"run {name}").ran]
    untried = [
        name for name in imported if not any(re.fullmatch(each, name) for each in (*tried, *plan.frameworks))
    ]
    if untried and plan.device == "cuda":
        message = f"only imported, and not run on the GPU: {listed(untried, 8)}"
        findings.append(note("only-imported", "code", message, "to run more, add commands to validate.smoke"))

    seconds = max((report.step(f"import {name}").seconds for name in plan.imports), default=0)
    row = outcome("imports", "python", f"imported {listed(imported, 4)}", findings, seconds)
    if imported or row.check.status != "passed":
        return row
    return skipped("imports", "python", "no package was imported")._replace(findings=row.findings)


def _nothing_to_import(names: Sequence[str], plan: ProbePlan) -> Iterator[Finding]:
    """Name the packages that have no module. For one of the team's own, that is usually a mistake."""
    for name in names:
        fix = f'set validate.imports."{name}" to its modules, or to [] if it has none'
        if name in plan.teams_own:
            message = f"{name} installed no module, so none of its code was imported"
            yield warning("nothing-to-import", "code", message, f"check what its build includes; or {fix}")
        else:
            yield note("nothing-to-import", "python", f"{name} has no module to import", fix)


def check_frameworks(
    report: ProbeReport, plan: ProbePlan, lock: Lock, gpu: Arch | None, named: Sequence[str]
) -> Iterator[Outcome]:
    """Judge each framework's trial.

    `named` are the capabilities that have rows of their own.
    """
    steps = {name: report.step(f"run {name}") for name in plan.frameworks}
    if "torch.compile" in plan.trials and "torch.compile" not in named:
        steps["torch.compile"] = report.step("try torch.compile")

    for name, step in steps.items():
        row = of_step(name, "libraries", step)
        # Triton comes unasked with torch and serves no old GPU. TensorFlow often comes only to read data.
        is_old_for_triton = (
            name in ("triton", "torch.compile") and gpu is not None and gpu < _FIRST_FOR_TRITON
        )
        if row.findings and (
            is_old_for_triton or (name == "tensorflow" and name not in requested_packages(lock))
        ):
            message = f"{name} cannot use this GPU: {step.complaint}"
            row = outcome(
                name, "libraries", "not usable here", [warning("framework-unusable", "libraries", message)]
            )
        yield row
