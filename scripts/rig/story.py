"""What the demo does: it commits, waits, and prints what it then reads from the cluster."""

import os
import shutil
import subprocess
import time

from . import ROOT, RigError, wait_for

NAMESPACE = "demo"
STACKSET = "shop/stackset.yaml"
CONFIG = "shop/config.yaml"


class Repository:
    def __init__(self, path):
        self.path = path
        shutil.copytree(ROOT / "examples" / "one-app", path)
        self.git("init", "--quiet")
        self.git("config", "user.name", "Demo")
        self.git("config", "user.email", "demo@example.org")

    def git(self, *arguments):
        # None of the user's own settings: they may sign commits, or run hooks.
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", "-C", self.path, *arguments]
        return subprocess.check_output(command, env=env, encoding="utf-8").strip()

    def edit(self, file, old, new):
        text = (self.path / file).read_text()
        if old not in text:
            raise RigError(f"examples/one-app/{file} no longer holds {old!r}")
        (self.path / file).write_text(text.replace(old, new))

    def commit(self, message):
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message", message)
        print(f'   $ git commit -m "{message}"')
        if self.git("rev-list", "--count", "HEAD") != "1":
            for line in self.git("show", "--format=", "--unified=0").splitlines():
                if line.startswith(("+", "-")) and not line.startswith(("+++", "---")):
                    print(f"     {line}")
        return self.git("rev-parse", "--short", "HEAD")


class Shop:
    """The set as the API server shows it."""

    def __init__(self, plane):
        self._plane = plane

    def _get(self, api, path):
        self._plane.processes.check()
        return self._plane.api.get(f"/{api}/namespaces/{NAMESPACE}/{path}")

    def weights(self):
        """The HTTPRoute's percentages, by stack."""
        route = self._get("apis/gateway.networking.k8s.io/v1", "httproutes/shop")
        backends = route["spec"]["rules"][0]["backendRefs"] if route else []
        total = sum(backend["weight"] for backend in backends)
        return {backend["name"]: 100 * backend["weight"] / total for backend in backends if backend["weight"]}

    def stacks(self):
        found = self._get("apis/zalando.org/v1", "stacks")["items"]
        found.sort(key=lambda stack: stack["metadata"]["creationTimestamp"])
        return {stack["metadata"]["name"]: stack.get("status", {}) for stack in found}

    def pods(self):
        return {pod["metadata"]["name"] for pod in self._get("api/v1", "pods")["items"]}

    def why_stalled(self):
        status = self._get("apis/zalando.org/v1", "stacksets/shop").get("status", {})
        for condition in status.get("conditions", []):
            if condition["type"] == "Stalled" and condition["status"] == "True":
                return condition["message"]
        return None

    def wait_for_route(self, what, holds):
        return wait_for(what, lambda: holds(found := self.weights()) and found, every=0.005)

    def show(self):
        def current():
            weights, stacks = self.weights(), self.stacks()
            phases = {name: status.get("phase") for name, status in stacks.items()}
            serving = {name for name, phase in phases.items() if phase == "Serving"}
            return all(phases.values()) and serving == set(weights) and (weights, phases)

        weights, phases = wait_for("the stacks' status", current)
        rows = [("STACK", "PHASE", "PODS", "IMAGE", "GREETING", "TRAFFIC")]
        for name, phase in phases.items():
            deployment = self._get("apis/apps/v1", f"deployments/{name}")
            container = deployment["spec"]["template"]["spec"]["containers"][0]
            copy = container["envFrom"][0]["configMapRef"]["name"]
            greeting = self._get("api/v1", f"configmaps/{copy}")["data"]["GREETING"]
            ready = deployment["status"].get("readyReplicas", 0)
            pods = f"{ready}/{deployment['spec']['replicas']}"
            weight = weights.get(name, 0)
            traffic = f"{weight:3g}% {'#' * round(weight / 10)}"
            rows.append((name, phase, pods, container["image"].split("/")[-1], greeting, traffic))
        widths = [max(map(len, column)) for column in zip(*rows)]
        print()
        for row in rows:
            print("   " + "  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip())


def traffic(**weights):
    entries = [f"    - {{stackName: shop-{v}, weight: {w}}}\n" for v, w in weights.items()]
    return "".join(["  traffic:\n", *entries])


def tell(repo, shop, start_agent, stackpull):
    print("\n1. The first commit: v1 gets traffic once its pods are ready.")
    repo.commit("Deploy the shop")
    start_agent()
    (first,) = shop.wait_for_route("v1 to serve", bool)
    shop.show()

    print("\n2. A config edit makes a new stack. The old one keeps its pods and its own config.")
    repo.edit(CONFIG, "Hello", "Welcome")
    repo.commit("Change the greeting")
    (v1,) = shop.wait_for_route("the new config to serve", lambda weights: first not in weights)
    shop.show()

    print("\n3. v2 takes 10%. The file no longer describes v1: that comes from Git's history.")
    comment = (repo.path / STACKSET).read_text().split("backendPort: 8080\n")[1].splitlines(True)[0]
    repo.edit(STACKSET, comment, traffic(v1=90, v2=10))
    repo.edit(STACKSET, "version: v1", "version: v2")
    repo.edit(STACKSET, "shop:1.0", "shop:2.0")
    canary = repo.commit("Try v2 on a tenth")
    shop.wait_for_route("the canary", lambda weights: weights.get(v1) == 90)
    shop.show()

    print("\n4. v2 takes all of it.")
    repo.edit(STACKSET, traffic(v1=90, v2=10), "")
    promotion = repo.commit("Promote v2")
    shop.wait_for_route("v2 to serve", lambda weights: v1 not in weights)
    shop.show()

    print("\n5. A broken release gets nothing.")
    repo.edit(STACKSET, "version: v2", "version: v3")
    repo.edit(STACKSET, "shop:2.0", "shop:broken")
    broken = repo.commit("Release v3")
    reason = wait_for("the release to stall", shop.why_stalled)
    shop.show()
    print(f"\n   Stalled: {reason}")

    print("\n6. git revert undoes the last three commits, and the warm v1 serves again.")
    pods = shop.pods()
    print(f"   $ git revert --no-commit {broken} {promotion} {canary} && git commit")
    repo.git("revert", "--no-commit", broken, promotion, canary)
    start = time.monotonic()
    repo.git("commit", "--quiet", "--message", "Go back to v1")
    shop.wait_for_route("v1 to serve again", lambda weights: weights == {v1: 100})
    took = time.monotonic() - start
    shop.show()
    created = len(shop.pods() - pods)
    print(f"\n   From `git commit` to the new route: {took * 1000:.0f} ms. Pods created: {created}.")

    print("\n7. A release starts well and is bad all the same, and another commit follows it.")
    repo.edit(STACKSET, "version: v1", "version: v4")
    repo.edit(STACKSET, "shop:1.0", "shop:4.0")
    repo.commit("Release the new checkout")
    shop.wait_for_route("v4 to serve", lambda weights: v1 not in weights)
    repo.edit(STACKSET, "replicas: 2", "replicas: 3")
    repo.commit("Add a pod")
    stackpull("wait", "--commit", "HEAD", quiet=True)
    print("\n   Its revert would now conflict. What served before?")
    stackpull("history", "shop")

    print("\n8. rollback is a commit that cannot conflict, and that ends by itself with the fix.")
    stackpull("rollback", "shop", "--commit")
    shop.wait_for_route("v1 to serve again", lambda weights: weights == {v1: 100})
    shop.show()
