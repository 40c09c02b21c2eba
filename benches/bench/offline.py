"""The benchmarks that need no cluster."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from rig import RigError

from .repository import manifest, name
from .table import duration


# A child's peak memory starts at its parent's, so a small process of its own starts the command.
LAUNCHER = """
import os, sys, time
start = time.monotonic()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.monotonic() - start, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


def cost(*command):
    """Seconds, and peak MiB."""
    done = subprocess.run([sys.executable, "-S", "-c", LAUNCHER, *command], stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise RigError(f"{command} failed")
    return tuple(map(float, done.stdout.split()))


def validate(options, table):
    small, large = (max(1, round(size * options.scale)) for size in (1_000, 10_000))
    with tempfile.TemporaryDirectory() as temporary:
        for size in small, large:
            files = Path(temporary, str(size), "files")
            files.mkdir(parents=True)
            for number in range(size):
                (files / f"{name(number)}.yaml").write_text(manifest(number, 1))
            listed = "".join(f"- files/{name(number)}.yaml\n" for number in range(size))
            (files.parent / "kustomization.yaml").write_text(f"resources:\n{listed}")
        runs = [
            (
                *cost(options.binary, "validate", f"{temporary}/{small}/files"),
                *cost(options.binary, "validate", f"{temporary}/{large}/files"),
                # At the smaller size only: it is far slower.
                cost("kustomize", "build", f"{temporary}/{small}")[0],
            )
            for _ in range(options.runs)
        ]
    time_small, memory_small, time_large, memory_large, kustomize = map(statistics.median, zip(*runs))
    table.times("validate", small, [time_small], "kustomize build", [kustomize])
    table.add("validate", large, duration(time_large), f"{duration(time_small)} at {small:,}", f"{time_large / time_small:.3g}×")
    table.add("validate, peak memory", large, f"{memory_large:.0f} MiB", f"{memory_small:.0f} MiB at {small:,}", f"{memory_large / memory_small:.3g}×")
