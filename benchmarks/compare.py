"""Waypost against the other brokers: python -m benchmarks.compare [--alone] [WORKLOAD...]"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import psutil

from benchmarks import brokers, contenders, registry, report
from benchmarks.workloads import WORKLOADS, Workload

_WARM_UPS = 2  # turns that do not count: a JVM needs that many to reach its speed
_STOLEN_PERCENT, _TRIES = 2, 6


def _measure(contender, workload: Workload, tries: int) -> tuple[float, float]:
    """A result, and the share of processor time that a hypervisor withheld from its run.

    A run that lost much measures the host's other guests, and is made again.
    """
    for _ in range(tries):
        os.sync()  # or this run's syncs wait behind what the last one left unwritten
        psutil.cpu_times_percent()
        value = contender.run(workload)
        stolen = getattr(psutil.cpu_times_percent(), "steal", 0.0)
        if stolen <= _STOLEN_PERCENT:
            break
    return value, stolen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    keys = [workload.key for workload in WORKLOADS]
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(keys))
    parser.add_argument("--alone", action="store_true", help="leave out the other brokers")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="of each run's message count")
    parser.add_argument("--plot", type=Path, help="a PNG file to write")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(keys):
        parser.error(f"There is no workload {', '.join(unknown)}.")
    chosen = [w.scaled(options.scale) for w in WORKLOADS if w.key in (options.workloads or keys)]
    names = {name for w in chosen for name in (w.targets if options.alone else w.contenders)}
    if not options.alone and not brokers.are_installed():
        parser.error(f"The other brokers are missing: apt install {brokers.PACKAGES}")

    results: report.Results = {}
    disturbed = []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        running = contenders.start(stack, folder, names)[1]
        for workload in chosen:
            runs = results[workload] = {name: [] for name in workload.contenders if name in running}
            for turn in range(1 - _WARM_UPS, options.runs + 1):
                for name, values in runs.items():
                    value, stolen = _measure(running[name], workload, _TRIES if turn > 0 else 1)
                    values += [value] if turn > 0 else []
                    disturbed += [workload.key] if turn > 0 and stolen > _STOLEN_PERCENT else []
                    print(f"{workload.key} {turn}: {name} {value:,.2f}", file=sys.stderr)
    rows = report.rows(results)
    if not options.workloads:
        with tempfile.TemporaryDirectory() as temporary:
            rows += registry.measure(Path(temporary))
    print(report.hardware(), report.table(report.HEADER, rows), sep="\n\n")
    if disturbed:
        print(f"\nRuns that a busy host disturbed at every try: {dict(Counter(disturbed))}")
    if options.plot:
        report.plot(results, options.plot)


if __name__ == "__main__":
    main()
