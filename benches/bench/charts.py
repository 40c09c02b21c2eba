"""Fifty releases of a chart, each in a kustomization of its own, beside plain `helm template`."""

from __future__ import annotations

import argparse
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from rig import RigError
from rig.control_plane import ControlPlane

from . import client
from .agent import Agent
from .repository import NAMESPACE, Repository
from .steady import Scene
from .table import Table

CHARTS = 50


def write_values(root: Path, number: int, tag: str) -> None:
    (root / f"app{number}" / "values.yaml").write_text(f"image: {{tag: {tag}}}\n")


def lay_out(root: Path, count: int) -> None:
    """The chart is the one that `helm create` writes: a Deployment, a Service and a ServiceAccount."""
    subprocess.run(["helm", "create", root / "web"], check=True, capture_output=True)
    for number in range(count):
        folder = root / f"app{number}"
        folder.mkdir()
        entry = f"{{name: web, releaseName: app{number}, namespace: {NAMESPACE}, valuesFile: values.yaml}}"
        (folder / "kustomization.yaml").write_text(f"helmGlobals: {{chartHome: ..}}\nhelmCharts: [{entry}]\n")
        write_values(root, number, "v0")


def by_helm(root: Path, count: int) -> float:
    start = time.monotonic()
    for number in range(count):
        command = ["helm", "template", f"app{number}", "web", "--values", f"app{number}/values.yaml"]
        subprocess.run(command, cwd=root, check=True, capture_output=True)
    return time.monotonic() - start


def by_render(binary: Path, root: Path) -> float:
    start = time.monotonic()
    client.render(binary, root)
    return time.monotonic() - start


def images(deployment: dict[str, Any]) -> list[str]:
    tag = deployment["spec"]["template"]["spec"]["containers"][0]["image"].rpartition(":")[2]
    return [f"{deployment['metadata']['name']}:{tag}"]


def measure(options: argparse.Namespace, table: Table) -> None:
    count = max(2, round(CHARTS * options.scale))
    with tempfile.TemporaryDirectory() as folder:
        repository = Repository(Path(folder), 0)
        root = repository.path
        lay_out(root, count)
        head = repository.release([], 0)
        cold = [(by_render(options.binary, root), by_helm(root, count)) for _ in range(options.runs)]
        with ControlPlane(options.binary) as plane:
            applied = client.Sightings(plane, client.DEPLOYMENTS, images)
            start = time.monotonic()
            with Agent(options.binary, plane, repository.serve()) as agent:
                first = applied.when([f"app{number}-web:v0" for number in range(count)]) - start
                changes = []
                for version in range(1, 3 * options.runs + 1):
                    agent.wait_until_converged(head)
                    write_values(root, 0, f"v{version}")
                    head = repository.release([], version)
                    start = time.monotonic()
                    agent.wake()
                    changes.append((applied.when([f"app0-web:v{version}"]) - start, by_helm(root, 1)))
                memory = agent.mebibytes()
    (ours, of_all), (changed, of_one) = zip(*cold), zip(*changes)
    table.times("`render` of charts, cold", count, ours, "helm template of each", of_all)
    table.times("Agent's start until every chart is applied", count, [first], "the same", of_all)
    table.times("One chart's values until they are applied", count, changed, "helm template of it", of_one)
    table.add("Peak memory with charts, helm and kustomize aside", count, f"{memory:.0f} MiB")


SLOW_TEMPLATE = """{{ range until 2000 }}{{ range until 1000 }}{{ $_ := sha256sum "x" }}{{ end }}{{ end }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: slow}, data: {tag: {{ .Values.image.tag }} }}
"""


def slow(options: argparse.Namespace, table: Table) -> None:
    """A revert that comes just after a commit whose chart takes seconds."""
    with ControlPlane(options.binary) as plane:
        scene = Scene(options, 10, table, plane)
        root, alone, beside, bare_alone, bare_beside = scene.repository.path, [], [], [], []
        bare = scene.limit
        lay_out(root, 1)
        (root / "web/templates/slow.yaml").write_text(SLOW_TEMPLATE)
        scene.repository.release([], 0)
        with scene.agent() as agent:
            for version in range(1, 3 * options.runs + 1):
                took, commit = scene.time_a_revert(agent)
                alone.append(took)
                agent.wait_until_converged(commit)
                bare_alone.append(bare.time(all_writes=True))
                write_values(root, 0, f"v{version}")
                scene.repository.release([], version)
                agent.wake()
                took, commit = scene.time_a_revert(agent)
                beside.append(took)
                scene.repository.release([], version)
                bare_beside.append(bare.time(all_writes=True))
                rendered = plane.api.get(f"/api/v1/namespaces/{NAMESPACE}/configmaps/slow")
                if rendered["data"]["tag"] == f"v{version}":
                    raise RigError("the slow chart was done before the revert")
                scene.release(agent, [], version)
    table.times("Revert while a slow chart is rendered", 10, beside, "with no such chart", alone)
    table.times("The bare client meanwhile, with four writes", 10, bare_beside, "alone", bare_alone)
