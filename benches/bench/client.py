"""The baselines' ways to write objects, and a way to see when one was written."""

import json
import re
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from rig import RigError
from rig.api import UNREACHABLE, ApiError

from .agent import GATEWAY, LONG
from .repository import NAMESPACE

ROUTES = f"/apis/gateway.networking.k8s.io/v1/namespaces/{NAMESPACE}/httproutes"
DEPLOYMENTS = f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments"


def render(binary, folder, *flags):
    command = [binary, "render", folder, "-o", "json", *GATEWAY, *flags]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


def send(plane, objects):
    """Server-side apply over 16 connections, with no other work."""

    def request(item):
        version, metadata = item["apiVersion"], item["metadata"]
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        path = f"{root}/namespaces/{metadata['namespace']}/{item['kind'].lower()}s/{metadata['name']}"
        return "PATCH", f"{path}?fieldManager=kubectl", json.dumps(item), "application/apply-patch+yaml"

    requests = [request(item) for item in objects]
    start = time.monotonic()
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda arguments: plane.api.request(*arguments), requests))
    return time.monotonic() - start


def list_all(plane):
    """Lists the kinds that the agent has objects of, side by side and in its pages, and parses nothing."""
    kinds = ["api/v1/pods", "api/v1/services", "api/v1/configmaps", "apis/apps/v1/deployments", "apis/zalando.org/v1/stacks"]
    kinds += ["apis/zalando.org/v1/stacksets", "apis/gateway.networking.k8s.io/v1/httproutes"]

    def pages(kind):
        token = ""
        while token is not None:
            page = plane.api.request("GET", f"/{kind}?labelSelector=stackpull.dev/agent&limit=100&continue={token}")
            token = (re.search(r'"continue":"([^"]+)"', page) or [None, None])[1]

    start = time.monotonic()
    with ThreadPoolExecutor(len(kinds)) as pool:
        list(pool.map(pages, kinds))
    return time.monotonic() - start


def timed(plane, script, folder):
    start = time.monotonic()
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=plane.env(), capture_output=True, text=True)
    if done.returncode:
        raise RigError(f"{script} failed:\n{done.stderr[-2000:]}")
    return time.monotonic() - start


class Sightings:
    """Watches a collection, and notes when each of `facts(object)` first held."""

    def __init__(self, plane, path, facts):
        self._times = {}
        self._changed = threading.Condition()
        threading.Thread(target=self._watch, args=[plane, path, facts], daemon=True).start()

    def _watch(self, plane, path, facts):
        while plane.folder.exists():
            try:
                for _, item in plane.api.watch(path):
                    with self._changed:
                        for fact in facts(item):
                            self._times.setdefault(fact, time.monotonic())
                        self._changed.notify_all()
            except (ApiError, ValueError, *UNREACHABLE):
                time.sleep(0.1)

    def forget(self, fact):
        with self._changed:
            self._times.pop(fact, None)

    def when(self, facts):
        """Waits for all of them, and returns the time of the last."""
        with self._changed:
            for fact in facts:
                if not self._changed.wait_for(lambda: fact in self._times, LONG):
                    raise RigError(f"gave up waiting for {fact}")
            return max(self._times[fact] for fact in facts)


def unhashed(stack):
    return stack.rpartition("-")[0]


def routed(plane):
    """Facts such as `app00001-v2`: that version's route sends it traffic."""
    return Sightings(plane, ROUTES, lambda route: [unhashed(to["name"]) for to in route["spec"]["rules"][0]["backendRefs"] if to["weight"]])


def available(plane, namespace=NAMESPACE):
    """Facts such as `app00001-v2`: that version has a pod that is available."""

    def facts(deployment):
        return [unhashed(deployment["metadata"]["name"])] if deployment["status"].get("availableReplicas") else []

    return Sightings(plane, DEPLOYMENTS.replace(NAMESPACE, namespace), facts)
