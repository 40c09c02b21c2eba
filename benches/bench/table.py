"""The one table of results."""

import math
import statistics
import sys


def duration(seconds):
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def p99(samples):
    return sorted(samples)[math.ceil(len(samples) * 0.99) - 1]


class Table:
    def __init__(self):
        self._rows = {}

    def add(self, work, size, ours, baseline="", ratio=""):
        row = f"| {work} | {size:,} | {ours} | {baseline} | {ratio} |"
        self._rows.setdefault(work, []).append(row)
        print(row, file=sys.stderr, flush=True)  # A whole run takes about half an hour.

    def times(self, work, size, ours, name, baseline, summary=statistics.median):
        ours, baseline = summary(ours), summary(baseline)
        self.add(work, size, duration(ours), f"{duration(baseline)}, {name}", f"{ours / baseline:.3g}×")

    def print(self):
        print("\n| Work | Sets | stackpull | Baseline | Ratio |\n|---|---|---|---|---|")
        print("\n".join(row for rows in self._rows.values() for row in rows))
