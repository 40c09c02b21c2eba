"""A stand-in for a Gateway's controller. It routes nothing: it only writes the status of routes.

Each parent of a route accepts its current generation at once, unless the RULE annotation of the
route's Namespace says otherwise:
- "Silent": nothing is written, so a status stays absent or goes stale;
- "Reject": Accepted is false;
- "PartiallyInvalid": that condition is true, beside Accepted.
Once a rule holds for all routes of the Namespace, the stand-in copies it to IN_FORCE.
"""

from __future__ import annotations

import queue
import threading
import time
from typing import Any

from .api import UNREACHABLE, Api, ApiError

RULE = "stand-in.stackpull.dev/gateway"
IN_FORCE = "stand-in.stackpull.dev/gateway-in-force"
CONTROLLER = "stand-in.stackpull.dev/gateway"
GROUP = "/apis/gateway.networking.k8s.io/v1"
ROUTES = ("httproutes", "grpcroutes")
RETRY_SECONDS = 0.2

Object = dict[str, Any]
# A route's namespace, and its kind and name. With nothing after the namespace, it is that itself.
Key = tuple[str, str]


def conditions(rule: str | None, generation: int) -> list[Object]:
    """Without their times."""
    accepted = ("Accepted", "True", "Accepted")
    if rule == "Reject":
        accepted = ("Accepted", "False", "NotAllowedByListeners")
    rows = [accepted, ("ResolvedRefs", "True", "ResolvedRefs")]
    if rule == "PartiallyInvalid":
        rows.append(("PartiallyInvalid", "True", "UnsupportedValue"))
    common = {"message": "said by the stand-in", "observedGeneration": generation}
    return [{"type": kind, "status": status, "reason": why, **common} for kind, status, why in rows]


def parents(route: Object, rule: str | None) -> list[Object]:
    """What `status.parents` should be. A condition that keeps its status keeps its time."""
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    since = {
        (old.get("type"), old.get("status")): old.get("lastTransitionTime")
        for parent in reported(route)
        for old in parent.get("conditions", [])
    }
    said = [
        {**new, "lastTransitionTime": since.get((new["type"], new["status"])) or now}
        for new in conditions(rule, route["metadata"]["generation"])
    ]
    return [
        {"parentRef": reference, "controllerName": CONTROLLER, "conditions": said}
        for reference in route.get("spec", {}).get("parentRefs", [])
    ]


def path_of(route: Object) -> str:
    return f"{route['kind'].lower()}s/{route['metadata']['name']}"


def reported(route: Object) -> list[Object]:
    return list(route.get("status", {}).get("parents", []))


class StandIn:
    """Two threads watch. A third holds all the state, and does all the writing."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._events: queue.Queue[tuple[str, Object]] = queue.Queue()
        self._objects: dict[Key, Object] = {}
        self._due: dict[Key, None] = {}  # A set that keeps its order.

    def start(self) -> None:
        for path in ("/api/v1/namespaces", *(f"{GROUP}/{routes}" for routes in ROUTES)):
            threading.Thread(target=self._watch, args=[path], daemon=True).start()
        threading.Thread(target=self._work, daemon=True).start()

    def _watch(self, path: str) -> None:
        while True:
            try:
                for event in self._api.watch(path):
                    self._events.put(event)
            except (ApiError, ValueError, *UNREACHABLE):  # Also for as long as there is no CRD.
                time.sleep(RETRY_SECONDS)

    def _work(self) -> None:
        while True:
            # All news first, so that a route which has changed often is written once.
            while not self._due or not self._events.empty():
                self._note(*self._events.get())
            key = next(iter(self._due))
            del self._due[key]
            try:
                self._sync(key)
            except (ApiError, *UNREACHABLE):
                self._due[key] = None
                time.sleep(RETRY_SECONDS)

    def _note(self, change: str, item: Object) -> None:
        metadata = item["metadata"]
        is_route = "namespace" in metadata
        key = (metadata["namespace"], path_of(item)) if is_route else (metadata["name"], "")
        if change == "DELETED":
            self._objects.pop(key, None)
            self._due.pop(key, None)
        else:
            self._objects[key] = item
            self._due[key] = None

    def _sync(self, key: Key) -> None:
        namespace, name = key
        metadata = self._objects.get((namespace, ""), {}).get("metadata", {})
        annotations = metadata.get("annotations", {})
        rule = annotations.get(RULE)
        if name:
            self._answer(self._objects[key], rule)
        elif rule != annotations.get(IN_FORCE):
            # From the server, since the watch may not have brought the latest yet.
            for routes in ROUTES:
                found = self._api.get(f"{GROUP}/namespaces/{namespace}/{routes}") or {"items": []}
                for route in found["items"]:
                    self._answer(route, rule)
            self._merge(f"/api/v1/namespaces/{namespace}", {"metadata": {"annotations": {IN_FORCE: rule}}})

    def _answer(self, route: Object, rule: str | None) -> None:
        wanted = parents(route, rule)
        if rule != "Silent" and wanted != reported(route):
            metadata = route["metadata"]
            path = f"{GROUP}/namespaces/{metadata['namespace']}/{path_of(route)}/status"
            # With the version, so that an answer to an older state is refused.
            version = {"resourceVersion": metadata["resourceVersion"]}
            self._merge(path, {"metadata": version, "status": {"parents": wanted}})

    def _merge(self, path: str, patch: Object) -> None:
        try:
            self._api.merge(path, patch)
        except ApiError as error:
            if error.code not in (404, 409):  # For those two, an event is on its way.
                raise
