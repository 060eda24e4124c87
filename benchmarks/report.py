"""Turns measurements into a table and a plot."""

import os
import platform
from pathlib import Path
from statistics import median

import psutil

from benchmarks.workloads import PEERS, RIVALS, Workload

HEADER = ["Workload", "By", "Waypost", *PEERS, "Ratio", "Target"]

Results = dict[Workload, dict[str, list[float]]]


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def hardware() -> str:
    memory = psutil.virtual_memory().total / 2**30
    return (
        f"{os.cpu_count()} cores ({platform.machine()}), {memory:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}"
    )


def _figure(values: list[float], workload: Workload) -> str:
    middle = median(values)
    spread = (max(values) - min(values)) / 2 / middle
    return (
        f"{middle:.2f} ±{spread:.0%}"
        if workload.rate
        else f"{round(middle, -2 if middle > 5000 else -1):,.0f} ±{spread:.0%}"
    )


def verdict(ratio: float, target: float | None, *, at_most: bool = False) -> list[str]:
    """The last two cells of a row."""
    if target is None:
        return [f"{ratio:.2f}", ""]
    is_met = ratio <= target if at_most else ratio >= target
    return [f"{ratio:.2f}", f"{'≤ ' * at_most}{target}{'' if is_met else ', missed'}"]


def rows(results: Results) -> list[list[str]]:
    """One for each workload and each way into Waypost, under `HEADER`."""
    lines = []
    for workload, runs in results.items():
        for own, target in ((n, t) for n, t in workload.targets.items() if n in runs):
            rivals = {name.partition(",")[0]: runs[name] for name in RIVALS[own] if name in runs}
            cells = [_figure(rivals[peer], workload) if peer in rivals else "" for peer in PEERS]
            last = ["", ""]
            if medians := [median(values) for values in rivals.values()]:
                ours = median(runs[own])
                last = verdict(
                    min(medians) / ours if workload.rate else ours / max(medians), target
                )
            by = own.partition(", ")[2]
            lines.append([workload.title, by, _figure(runs[own], workload), *cells, *last])
    return lines


def plot(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure  # slow to import

    shown = {workload: runs for workload, runs in results.items() if any(workload.targets.values())}
    figure = Figure(
        figsize=(8, 0.25 * sum(len(runs) + 2.5 for runs in shown.values())), layout="constrained"
    )
    heights = [len(runs) for runs in shown.values()]
    axes = figure.subplots(len(shown), squeeze=False, height_ratios=heights)[:, 0]
    for ax, (workload, runs) in zip(axes, shown.items(), strict=True):
        middles = [median(values) for values in runs.values()]
        ranges = [
            [middle - min(values) for middle, values in zip(middles, runs.values(), strict=True)],
            [max(values) - middle for middle, values in zip(middles, runs.values(), strict=True)],
        ]
        colours = ["#0f766e" if name.startswith("Waypost") else "#a8a29e" for name in runs]
        ax.barh(list(runs), middles, xerr=ranges, color=colours, ecolor="#44403c")
        unit = "lower is better" if workload.rate else "messages a second"
        ax.set_title(f"{workload.title} ({unit})", loc="left", fontsize=10)
        ax.invert_yaxis()
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
