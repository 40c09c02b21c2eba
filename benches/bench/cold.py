"""From an empty cluster until every route is written. Each run has a control plane of its own."""

import json
import tempfile
import time
from pathlib import Path

from rig.control_plane import ControlPlane

from . import client
from .agent import Agent, Audit
from .repository import Repository, git, name


def by_agent(binary, repository, url, stacks):
    with ControlPlane(binary) as plane:
        routes, audit = client.routed(plane), Audit(plane)
        start = time.monotonic()
        with Agent(binary, plane, url) as agent:
            agent.wait_until_acting()
            first_fetch = agent.mebibytes()
            took = routes.when(stacks) - start
            agent.wait_until_converged(git(repository.path, "rev-parse", "HEAD"))
            memory = agent.mebibytes()
        return took, audit.writes(), first_fetch, memory


def by_client(binary, rendered, stacks):
    with ControlPlane(binary) as plane:
        pods = client.available(plane)
        start = time.monotonic()
        return client.send(plane, rendered["items"]), pods.when(stacks) - start


def by_kubectl(binary, rendered):
    with ControlPlane(binary) as plane:
        (plane.folder / "all.json").write_text(json.dumps(rendered))
        return client.timed(plane, "kubectl apply --server-side -f all.json", plane.folder)


def measure(options, size, table):
    binary, stacks = options.binary, [f"{name(number)}-v1" for number in range(size)]
    with tempfile.TemporaryDirectory() as folder:
        repository = Repository(Path(folder), size)
        url, rendered = repository.serve(), client.render(binary, repository.path)
        runs = [
            (*by_agent(binary, repository, url, stacks), *by_client(binary, rendered, stacks), by_kubectl(binary, rendered))
            for _ in range(options.runs if size < 1000 else 1)
        ]
    ours, writes, first_fetch, memory, sent, available, kubectl = zip(*runs)
    work = "Empty cluster until every route is written"
    table.times(work, size, ours, "a bare 16-way client", sent)
    table.times(work, size, ours, "that client, until the pods are available", available)
    table.times(work, size, ours, "kubectl apply", kubectl)
    median = sorted(writes, key=len)[len(writes) // 2]
    statuses = sum(write.get("subresource") == "status" for write in median)
    events = sum(write["resource"] == "events" for write in median)
    said = f"{len(median) / size:.1f}, with {statuses / size:.1f} statuses and {events / size:.1f} Events"
    table.add("Writes for each set", size, said, f"{len(rendered['items']) / size:.0f} objects")
    table.add("Peak memory after the first fetch", size, f"{max(first_fetch):.0f} MiB")
    table.add("Peak memory until converged", size, f"{max(memory):.0f} MiB")
