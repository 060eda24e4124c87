"""This checkout against others, by turns: python -m benchmarks.against FOLDER... [--only WORKLOAD]

Each folder is a checkout with its own .venv. It runs its own server, clients and drivers.
"""

import argparse
import subprocess
import sys
from contextlib import ExitStack
from operator import truediv
from pathlib import Path
from statistics import median

from benchmarks import report
from benchmarks.workloads import WORKLOADS

# It uses only what every release of the benchmarks has had.
_RUNNER = """
import contextlib, os, pathlib, sys, tempfile
from benchmarks import contenders
from benchmarks.workloads import WORKLOADS

with contextlib.ExitStack() as stack:
    folder = pathlib.Path(stack.enter_context(tempfile.TemporaryDirectory()))
    running = contenders.start(stack, folder, sys.argv[2:])[1]
    for line in sys.stdin:
        key, name = line.strip().split(" ", 1)
        [workload] = [each for each in WORKLOADS if each.key == key]
        os.sync()
        print(running[name].run(workload.scaled(float(sys.argv[1]))), flush=True)
"""


def _ask(runner: subprocess.Popen[str], order: str) -> float:
    assert runner.stdin is not None
    assert runner.stdout is not None
    print(order, file=runner.stdin, flush=True)
    return float(runner.stdout.readline())


def _cell(values: list[float]) -> str:
    middle = median(values)
    return f"{middle:,.{2 if middle < 100 else 0}f} ±{(max(values) - min(values)) / 2 / middle:.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("others", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--only", nargs="*", choices=[workload.key for workload in WORKLOADS])
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--scale", type=float, default=1, help="of each run's message count")
    options = parser.parse_args()
    chosen = [w for w in WORKLOADS if not options.only or w.key in options.only]
    rows = [(w, name) for w in chosen for name in w.targets]
    checkouts = [Path(__file__).parents[1], *(other.resolve() for other in options.others)]
    command = ["-c", _RUNNER, str(options.scale), *{name for _, name in rows}]

    lines = []
    with ExitStack() as stack:
        runners = [
            stack.enter_context(
                subprocess.Popen(
                    [checkout / ".venv/bin/python", *command],
                    cwd=checkout,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            for checkout in checkouts
        ]
        for workload, name in rows:
            results: dict[subprocess.Popen[str], list[float]] = {runner: [] for runner in runners}
            for turn in range(options.runs + 1):
                for runner in runners[:: -1 if turn % 2 else 1]:
                    results[runner].append(_ask(runner, f"{workload.key} {name}"))
            counted = [values[1:] for values in results.values()]  # The first turn warms up.
            # A machine's speed drifts, so each run is compared with those of its own turn.
            ratios = [median(map(truediv, counted[0], other)) for other in counted[1:]]
            ratios = [1 / ratio if workload.rate else ratio for ratio in ratios]
            lines.append([workload.key, name, *map(_cell, counted), *(f"{r:.2f}" for r in ratios)])
            print(*lines[-1], sep=" | ", file=sys.stderr)
    names = [checkout.name for checkout in checkouts]
    header = ["Workload", "Client", *names, *(f"Times as good as {name}" for name in names[1:])]
    print(report.hardware(), report.table(header, lines), sep="\n\n")


if __name__ == "__main__":
    main()
