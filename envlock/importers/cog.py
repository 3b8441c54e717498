"""Replicate's cog.yaml."""

from envlock.fleet.pasted.values import version_in
from envlock.importers.conda import python_clue
from envlock.importers.installs import InstallCommand, install
from envlock.importers.pip import add_arguments, add_line
from envlock.importers.programs.scripts import fixed_origin, read_script
from envlock.importers.reading import INFERRED, Clue, Scope, Text, untold
from envlock.importers.structured import load_yaml, origin_of
from envlock.requirements.tables import items, table


def read_cog(scope: Scope, file: Text) -> None:
    build = table(load_yaml(file), "build")
    reading = scope.reading
    reading.clues.update(python_clue(str(build.get("python_version", "")), origin_of(file, "python_version")))
    if cuda := version_in(str(build.get("cuda", ""))):
        reading.clues["cuda"] = Clue(str(cuda), origin_of(file, "cuda"))

    for name in map(str, items(build.get("system_packages"))):
        reading.apt[name] = Clue(name, origin_of(file, name))
    request = InstallCommand()
    for path in items(build.get("python_requirements")):
        add_arguments(scope, request, ["-r", str(path)], origin_of(file, "python_requirements"))

    for line in map(str, items(build.get("python_packages"))):
        add_line(scope, request, line, origin_of(file, line))
    install(scope, request)
    if (suffix := reading.clues.get("suffix")) and suffix.weight <= INFERRED:
        reading.clues["suffix"] = untold(suffix.origin, "Cog picks a build itself, from a table of its own")

    for step in items(build.get("run")):
        script = str(table(step).get("command", step))
        origin = origin_of(file, script)
        reading.leave_out_work("run", read_script(scope, script, fixed_origin(origin)), origin)
