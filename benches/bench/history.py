"""A version far back in history. The repository has one pack and no commit-graph, as a clone does."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from rig import RigError
from rig.control_plane import ControlPlane

from . import client
from .agent import Agent
from .offline import cost
from .repository import ENV, git, manifest, name

LAYOUTS = {
    "flat": lambda number: f"apps/{name(number)}.yaml",
    "nested": lambda number: f"apps/team{number // 32:02}/{name(number)}/app.yaml",
}


def generate(folder, path_of, sets, commits):
    """Commit 0 has every set at v0. Each later one releases the next set, so the first set's v0 is the furthest back."""
    git(folder, "init", "--initial-branch=main")
    command = ["git", "fast-import", "--quiet"]
    with subprocess.Popen(command, cwd=folder, env=ENV, stdin=subprocess.PIPE, text=True) as importer:
        write = importer.stdin.write
        for commit in range(commits + 1):
            write(f"commit refs/heads/main\ncommitter Bench <bench@example.org> {1_700_000_000 + commit} +0000\n")
            write("data 7\nRelease\n")
            for number in [(commit - 1) % sets] if commit else range(sets):
                text = manifest(number, commit)
                write(f"M 100644 inline {path_of(number)}\ndata {len(text)}\n{text}\n")
    if importer.returncode:
        raise RigError("git fast-import failed")
    # fast-import's deltas run from old to new; a server's run from new to old.
    git(folder, "repack", "-adf")
    git(folder, "reset", "--hard")


def traffic(number, version):
    return f"  traffic:\n  - {{stackName: {name(number)}-v{version}, weight: 100}}\n"


def search(binary, folder, path):
    """`validate` also reads every file, so it runs with and without the `traffic` entry. The difference is the search."""
    file = folder / path
    committed = file.read_text()
    reading, _ = cost(binary, "validate", folder)
    file.write_text(committed + traffic(0, 0))
    whole, memory = cost(binary, "validate", folder)
    file.write_text(committed)
    log, _ = cost("git", "-C", folder, "log", "--first-parent", "--format=%H", "--", path)
    return whole - reading, log, memory


def neighbour(options, folder, path_of):
    """One set goes back a commit, alone, and then in the commit in which another goes back to the first."""
    far, near = (folder / path_of(number) for number in (0, 1))
    committed, alone, beside = far.read_text(), [], []

    def commit(far_text, near_text):
        far.write_text(far_text)
        near.write_text(near_text)
        git(folder, "commit", "--all", "--message", "Release")
        return git(folder, "rev-parse", "HEAD")

    with ControlPlane(options.binary) as plane:
        routes = client.routed(plane)
        for _ in range(3 * options.runs):
            for times, far_text in (alone, committed), (beside, committed + traffic(0, 0)):
                tip = commit(committed, manifest(1, "old"))
                # A new agent, which remembers no answer.
                with Agent(options.binary, plane, folder, paths=map(path_of, (0, 1))) as agent:
                    agent.wait_until_converged(tip)
                    agent.wait_until_converged(commit(committed, manifest(1, "new")))
                    routes.forget(f"{name(1)}-vold")
                    start = time.monotonic()
                    tip = commit(far_text, manifest(1, "new") + traffic(1, "old"))
                    times.append(routes.when([f"{name(1)}-vold"]) - start)
                    agent.wait_until_converged(tip)
                    memory = agent.mebibytes()
    return beside, alone, memory


def measure(options, table):
    commits, sets = (max(10, round(count * options.scale)) for count in (50_000, 1_000))
    for layout, path_of in LAYOUTS.items():
        with tempfile.TemporaryDirectory() as temporary:
            folder, work = Path(temporary), f"A version {commits:,} commits back, {layout} folders"
            generate(folder, path_of, sets, commits)
            ours, log, memory = zip(*(search(options.binary, folder, path_of(0)) for _ in range(options.runs)))
            table.times(work, sets, ours, "git log", log)
            table.add(f"{work}: peak memory of validate", sets, f"{statistics.median(memory):.0f} MiB")
            if layout == "flat":
                beside, alone, memory = neighbour(options, folder, path_of)
                table.times("Another set's way back meanwhile", 2, beside, "with no such search", alone)
                table.add("Peak memory of that agent", 2, f"{memory:.0f} MiB")
