"""A stand-in for the kubelet. It runs nothing: it only writes the status of pods.

A pod becomes Ready at once, unless
- the name of one of its images contains "broken": ImagePullBackOff;
- a ConfigMap, Secret or key that it requires is missing: CreateContainerConfigError, until
  that appears;
- a rule says otherwise. Rules are a JSON object in the RULES annotation of the pod's Namespace,
  from the start of a pod's name to "Hold" (a pod that is not running does not start), to
  "Unready" (it runs, and fails its readiness probe) or to a reason such as "CrashLoopBackOff"
  (running pods fail too). Once they are in force, the stand-in copies them to the IN_FORCE
  annotation.

Only a pod with the annotation ADDRESS gets an IP address. There are no nodes, so Kubernetes'
controller of EndpointSlices would keep failing over the others.
"""

import json
import queue
import threading
import time

from .api import UNREACHABLE, ApiError

RULES = "stand-in.stackpull.dev/rules"
IN_FORCE = "stand-in.stackpull.dev/rules-in-force"
ADDRESS = "stand-in.stackpull.dev/address"
RETRY_SECONDS = 0.2
MISSING_CONFIG = "CreateContainerConfigError"


def containers(pod):
    return pod["spec"].get("initContainers", []) + pod["spec"]["containers"]


def required_config(pod):
    """Yields (resource, name, keys) for each reference that is not optional."""
    references = []
    for container in containers(pod):
        for variable in container.get("env", []):
            source = variable.get("valueFrom", {})
            references += [(source.get("configMapKeyRef"), source.get("secretKeyRef"))]
        for source in container.get("envFrom", []):
            references += [(source.get("configMapRef"), source.get("secretRef"))]
    for volume in pod["spec"].get("volumes", []):
        if not volume["name"].startswith("kube-api-access-"):
            for source in [volume, *volume.get("projected", {}).get("sources", [])]:
                references += [(source.get("configMap"), source.get("secret"))]
    for pair in references:
        for resource, reference in zip(("configmaps", "secrets"), pair):
            if reference and not reference.get("optional"):
                keys = [item["key"] for item in [reference, *reference.get("items", [])] if "key" in item]
                yield resource, reference.get("name") or reference["secretName"], keys


def reported(pod):
    """What the pod's status says now: "Running", "Unready", a reason for waiting, or None."""
    for status in pod["status"].get("containerStatuses", []):
        return status["state"].get("waiting", {}).get("reason", "Running" if status["ready"] else "Unready")
    return None


def status(pod, state, message):
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    ready = state == "Running"
    running = ready or state == "Unready"
    detail = (
        {"running": {"startedAt": now}}
        if running
        else {"waiting": {"reason": state, "message": message}}
    )
    address = "10.{}.{}.{}".format(*bytes.fromhex(pod["metadata"]["uid"][:6]))
    has_address = ADDRESS in pod["metadata"].get("annotations", {})
    return {
        **({"podIP": address, "podIPs": [{"ip": address}]} if has_address else {}),
        "phase": "Running" if running or state == "CrashLoopBackOff" else "Pending",
        "conditions": [
            {"type": kind, "status": str(ready), "lastTransitionTime": now}
            for kind in ("ContainersReady", "Ready")
        ],
        "containerStatuses": [
            {
                "name": container["name"],
                "image": container["image"],
                "imageID": "",
                "ready": ready,
                "started": running,
                "restartCount": 0,
                "state": detail,
            }
            for container in pod["spec"]["containers"]
        ],
    }


class StandIn:
    """Two threads watch. A third holds all the state, and does all the writing."""

    def __init__(self, api):
        self._api = api
        self._events = queue.Queue()
        self._pods = {}
        self._rules = {}
        self._retry = set()

    def start(self):
        for resource in ("namespaces", "pods"):
            threading.Thread(target=self._watch, args=[resource], daemon=True).start()
        threading.Thread(target=self._work, daemon=True).start()

    def _watch(self, resource):
        while True:
            try:
                for change, item in self._api.watch(f"/api/v1/{resource}"):
                    self._events.put((change, item))
            except (ApiError, ValueError, *UNREACHABLE):
                time.sleep(RETRY_SECONDS)

    def _work(self):
        next_retry = 0
        while True:
            try:
                change, item = self._events.get(timeout=RETRY_SECONDS)
                handle = self._pod_changed if item["kind"] == "Pod" else self._namespace_changed
                handle(change, item)
            except queue.Empty:
                pass
            if time.monotonic() > next_retry:
                due, self._retry = self._retry, set()
                for key in due & self._pods.keys():
                    self._sync(key)
                next_retry = time.monotonic() + RETRY_SECONDS

    def _pod_changed(self, change, pod):
        key = pod["metadata"]["namespace"], pod["metadata"]["name"]
        if change == "DELETED":
            self._pods.pop(key, None)
        else:
            self._pods[key] = pod
            self._sync(key)

    def _namespace_changed(self, change, namespace):
        name = namespace["metadata"]["name"]
        annotations = namespace["metadata"].get("annotations", {})
        rules = annotations.get(RULES)
        if change == "DELETED" or rules == annotations.get(IN_FORCE):
            return
        try:
            self._rules[name] = dict(json.loads(rules or "{}"))
            for key in self._pods:
                if key[0] == name:
                    self._sync(key)
            patch = {"metadata": {"annotations": {IN_FORCE: rules}}}
            self._api.merge(f"/api/v1/namespaces/{name}", patch)
        except (ApiError, TypeError, ValueError, *UNREACHABLE) as error:
            print(f"stand-in: rules of namespace {name}: {error}", flush=True)

    def _sync(self, key):
        pod = self._pods[key]
        if pod["status"].get("phase") in ("Succeeded", "Failed"):
            return
        try:
            state, message = self._decide(pod)
            if state == MISSING_CONFIG:
                self._retry.add(key)
            if state != reported(pod):
                # With the version, so that a decision about an older state is refused.
                version = {"resourceVersion": pod["metadata"]["resourceVersion"]}
                patch = {"metadata": version, "status": status(pod, state, message)}
                self._api.merge("/api/v1/namespaces/{}/pods/{}/status".format(*key), patch)
        except ApiError as error:
            if error.code not in (404, 409):  # For those two, an event is on its way.
                self._retry.add(key)
        except UNREACHABLE:
            self._retry.add(key)

    def _decide(self, pod):
        namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
        rules = self._rules.get(namespace, {})
        rule = next((rule for start, rule in rules.items() if name.startswith(start)), None)
        if rule not in (None, "Hold"):
            return rule, "failed by a rule of the stand-in"
        if reported(pod) == "Running":
            return "Running", ""
        if rule == "Hold":
            return "ContainerCreating", ""
        for container in containers(pod):
            if "broken" in container["image"]:
                return "ImagePullBackOff", f'Back-off pulling image "{container["image"]}"'
        for resource, wanted, keys in required_config(pod):
            found = self._api.get(f"/api/v1/namespaces/{namespace}/{resource}/{wanted}")
            if found is None:
                return MISSING_CONFIG, f'{resource[:-1]} "{wanted}" not found'
            for key in keys:
                if key not in {**found.get("data", {}), **found.get("binaryData", {})}:
                    return MISSING_CONFIG, f'{resource[:-1]} "{wanted}" has no key {key}'
        return "Running", ""
