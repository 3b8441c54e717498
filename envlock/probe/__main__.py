"""`python -m envlock.probe [KEY=JSON]...`: the probe on this Python, with no container and no judgement."""

import json
import subprocess
import sys

from .plan import MARKER, ProbePlan, command_for

plan = ProbePlan(
    **{key: json.loads(value) for key, _, value in (word.partition("=") for word in sys.argv[1:])}
)
printed = subprocess.run(
    command_for(plan, sys.executable), stdout=subprocess.PIPE, text=True, check=True
).stdout
report = json.loads(printed.partition(MARKER)[2])
loaded = set()
for name, result in report["steps"].items():
    loaded.update(result.pop("loaded", ()))
    print(
        f"{name:<20} {result.pop('status'):<8} {result.pop('seconds', 0):6.2f} s  {json.dumps(result)[:1500]}"
    )
print(*sorted(loaded), f"{report['seconds']} s in all", sep="\n")
