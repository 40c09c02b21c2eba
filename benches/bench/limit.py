"""The limit of a way back: a client that knows the answer, and sends its requests over open connections."""

from __future__ import annotations

import itertools
import json
import time
from typing import Protocol

from rig.api import Api

from . import client
from .network import BareClient
from .repository import NAMESPACE, name

SETS = f"/apis/zalando.org/v1/namespaces/{NAMESPACE}/stacksets"
STACKS = f"/apis/zalando.org/v1/namespaces/{NAMESPACE}/stacks"
CONFIG_MAPS = f"/api/v1/namespaces/{NAMESPACE}/configmaps"
MERGE = "application/merge-patch+json"


class ControlPlane(Protocol):
    api: Api


class Limit:
    """It writes to copies of the first set's objects, which the agent does not watch."""

    def __init__(self, plane: ControlPlane, url: str, routes: client.Sightings) -> None:
        self._api, self._routes = plane.api, routes
        self._numbers = itertools.count(1)
        self.git = BareClient(url)
        first = (self._api.get(f"{path}/{name(0)}") for path in (client.ROUTES, SETS, CONFIG_MAPS))
        stack = self._api.get(f"{STACKS}?limit=1")["items"][0]
        metadata = {"name": "baseline", "namespace": NAMESPACE}
        copies = [{**item, "metadata": metadata, "status": None} for item in (*first, stack)]
        copies[0]["spec"]["rules"][0]["backendRefs"][0]["name"] = "baseline-start"
        client.send(plane, [{key: value for key, value in copy.items() if value} for copy in copies])

    def time(self, all_writes: bool = False) -> float:
        """With `all_writes`, also the three that the agent makes first: its state, the set and the stack."""
        number = next(self._numbers)
        start = time.monotonic()
        self.git.fetch()
        if all_writes:
            for path, patch in (
                (f"{CONFIG_MAPS}/baseline", {"data": {"commit": str(number)}}),
                (f"{SETS}/baseline", {"spec": {"stackTemplate": {"spec": {"version": f"v{number}"}}}}),
                (f"{STACKS}/baseline/status", {"status": {"replicas": number}}),
            ):
                self._api.request("PATCH", path, json.dumps(patch), MERGE)
        step = {"op": "replace", "path": "/spec/rules/0/backendRefs/0/name", "value": f"bare{number}-x"}
        self._routes.forget(f"bare{number}")
        self._api.request(
            "PATCH", f"{client.ROUTES}/baseline", json.dumps([step]), "application/json-patch+json"
        )
        return float(self._routes.when([f"bare{number}"]) - start)
