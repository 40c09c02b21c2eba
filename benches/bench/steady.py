"""Work on a cluster that has converged. One control plane serves for all of it."""

import functools
import json
import statistics
import time

from rig import wait_for
from rig.control_plane import ControlPlane

from . import client, network
from .agent import LONG, Agent, Audit
from .limit import Limit
from .repository import NAMESPACE, Repository, git, manifest, name
from .table import duration, p99

# In this order: the last three leave the cluster much larger.
PARTS = ("restart", "idle", "revert", "traffic", "refs", "distance", "commits", "commit", "busy", "foreign")
# These say nothing new at the smaller sizes.
AT_LARGEST_ONLY = ("idle", "refs", "distance", "commits", "busy", "foreign")


class Scene:
    def __init__(self, options, size, table, plane):
        self.options, self.size, self.table, self.plane = options, size, table, plane
        self.repository = Repository(plane.folder, size)
        self.url = self.repository.serve()
        self.routes = client.routed(plane)
        self.versions = iter(range(3, 1_000_000))
        git(plane.folder, "clone", self.url, "clone")
        start = time.monotonic()
        with Agent(options.binary, plane, self.url) as agent:
            # As many looks at each size, for each costs the agent time in proportion.
            agent.wait_until_converged(git(self.repository.path, "rev-parse", "HEAD"), every=max(0.1, size / 500))
            self.first_start = f"{duration(time.monotonic() - start)}, {duration(agent.cpu_seconds())} of CPU, {agent.mebibytes():.0f} MiB"
            # The first set goes back and forth between two warm stacks.
            self.release(agent, [0], 2)
        self.first_serves = 2

    @functools.cached_property
    def limit(self):
        return Limit(self.plane, self.url, self.routes)

    def scaled(self, count):
        return max(1, round(count * self.options.scale))

    def agent(self, url=None, **flags):
        agent = Agent(self.options.binary, self.plane, url or self.url, **flags)
        agent.wait_until_converged(git(self.repository.path, "rev-parse", "HEAD"), every=0.05)
        return agent

    def release(self, agent, numbers, version):
        commit = self.repository.release(numbers, version)
        agent.wake()
        agent.wait_until_converged(commit, every=0.05)

    def time_a_revert(self, agent):
        self.first_serves = 3 - self.first_serves
        stack = f"{name(0)}-v{self.first_serves}"
        commit = self.repository.release([0], self.first_serves)
        self.routes.forget(stack)
        start = time.monotonic()
        agent.wake()
        return self.routes.when([stack]) - start, commit

    def restart(self):
        audit, ready, checked, memory, lists, cpu = Audit(self.plane), [], [], [], [], []
        for _ in range(self.options.runs):
            start = time.monotonic()
            with Agent(self.options.binary, self.plane, self.url) as agent:
                agent.wait_until_acting()
                ready.append(time.monotonic() - start)
                agent.wait_until_converged(git(self.repository.path, "rev-parse", "HEAD"), every=max(0.1, self.size / 10_000))
                cpu.append(agent.cpu_seconds())
                checked.append(time.monotonic() - start)
                memory.append(agent.mebibytes())
            lists.append(client.list_all(self.plane))
        self.table.times("Restart until ready to act", self.size, ready, "a bare client's lists", lists)
        said = f"{duration(statistics.median(checked))}, {len(audit.writes())} writes, {duration(statistics.median(cpu))} of CPU, {max(memory):.0f} MiB"
        self.table.add("Restart until every set is checked", self.size, said)

    def idle(self):
        seconds = self.scaled(180)
        with self.agent(interval="10s") as agent:
            audit, before = Audit(self.plane), agent.cpu_seconds()
            time.sleep(seconds)
            load = (agent.cpu_seconds() - before) / seconds
            self.table.add(f"Idle for {seconds} s", self.size, f"{len(audit.writes())} writes, {audit.lists()} lists, {load:.2%} of a core")

    def revert(self):
        ours, script, limit, same, bare = [], [], [], [], self.limit
        with self.agent() as agent:
            for number in range(self.scaled(100)):
                took, commit = self.time_a_revert(agent)
                ours.append(took)
                agent.wait_until_converged(commit, every=0.05)
                patch = [{"op": "replace", "path": "/spec/rules/0/backendRefs/0/name", "value": f"baseline{number}-x"}]
                start = time.monotonic()
                client.timed(self.plane, f"git fetch; kubectl patch httproute baseline --type=json -p '{json.dumps(patch)}'", self.plane.folder / "clone")
                script.append(self.routes.when([f"baseline{number}"]) - start)
                (same if number % 2 else limit).append(bare.time(all_writes=number % 2))
        self.table.times("Revert until the route is written, median", self.size, ours, "a bare client's three requests", limit)
        self.table.times("The same, beside all four writes", self.size, ours, "that client with them", same or limit)
        for label, summary in ("median", statistics.median), ("p99", p99):
            self.table.times(f"Revert until the route is written, {label}", self.size, ours, "git fetch and kubectl patch", script, summary)

    def traffic(self):
        """Back by naming the earlier version in `traffic`, which takes a look into history."""
        file, ours, reverts = self.repository.path / f"{name(0)}.yaml", [], []
        with self.agent() as agent:
            for _ in range(self.scaled(20)):
                earlier = f"{name(0)}-v{3 - self.first_serves}"
                file.write_text(manifest(0, self.first_serves) + f"  traffic: [{{stackName: {earlier}, weight: 100}}]\n")
                commit = self.repository.release([], 0)
                self.routes.forget(earlier)
                start = time.monotonic()
                agent.wake()
                ours.append(self.routes.when([earlier]) - start)
                agent.wait_until_converged(commit, every=0.05)
                self.release(agent, [0], self.first_serves)
                took, commit = self.time_a_revert(agent)
                reverts.append(took)
                agent.wait_until_converged(commit, every=0.05)
        self.table.times("A way back by `traffic`", self.size, ours, "by a revert", reverts)

    def refs(self):
        count = self.scaled(30_000)
        times, polls = {0: [], count: []}, {}
        with self.agent() as agent:
            for pull_requests in [0, count] * self.options.runs:
                self.repository.set_pull_requests(pull_requests)
                for _ in range(self.scaled(15)):
                    took, commit = self.time_a_revert(agent)
                    times[pull_requests].append(took)
                    agent.wait_until_converged(commit, every=0.05)
                before = self.repository.bytes_sent
                agent.wake()
                wait_for("a poll", lambda: self.repository.bytes_sent > before)
                polls[pull_requests] = self.repository.bytes_sent - before
        self.repository.set_pull_requests(0)
        self.table.times(f"Revert beside {count:,} pull requests", self.size, times[count], "without them", times[0])
        self.table.add("The answer to a poll beside them", self.size, f"{polls[count]:,} bytes", f"{polls[0]:,} bytes without them")

    def distance(self):
        host, times = network.Distant(self.url, self.plane.folder), {0: [], network.ROUND_TRIP: []}
        with self.agent(host.url, ca_file=host.ca_file) as agent:
            before = len(host.connections)
            for host.round_trip in [*times] * self.options.runs:
                for _ in range(self.scaled(15)):
                    took, commit = self.time_a_revert(agent)
                    times[host.round_trip].append(took)
                    agent.wait_until_converged(commit, every=0.05)
            opened, after_hanging_up = len(host.connections) - before, []
            for _ in range(self.scaled(10)):
                host.hang_up()
                took, commit = self.time_a_revert(agent)
                after_hanging_up.append(took)
                agent.wait_until_converged(commit, every=0.05)
            reopened, errors = len(host.connections) - before - opened, agent.errors()
        near, far = map(statistics.median, times.values())
        said = f"{duration(far)}, {opened} new connections"
        more = f"{(far - near) / network.ROUND_TRIP:.2f} round trips more"
        self.table.add("Revert with the Git host 50 ms away, over TLS", self.size, said, f"{duration(near)} with no delay", more)
        said = f"{duration(statistics.median(after_hanging_up))}, {reopened / len(after_hanging_up):.1f} new connections, {errors} errors"
        self.table.add("The same after the host has hung up", self.size, said, f"{duration(far)} over a kept connection")

    def commit(self):
        deployments = client.Sightings(self.plane, client.DEPLOYMENTS, lambda item: [client.unhashed(item["metadata"]["name"])])
        deployments.when([f"{name(number)}-v1" for number in range(self.size)])
        # The baseline keeps the same objects in a namespace of its own.
        theirs = client.render(self.options.binary, self.repository.path, "--default-namespace=baseline", "--id=baseline")
        pods = client.available(self.plane, "baseline")
        self.plane.apply(json.dumps({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "baseline"}}))
        client.send(self.plane, theirs["items"])
        pods.when([f"{name(number)}-v1" for number in range(1, self.size)])
        released = next(item for item in theirs["items"] if item["kind"] == "Deployment")
        ours, everything, strays = [], [], 0
        with self.agent() as agent:
            for run in range(self.options.runs):
                for number in (1 + (3 * run + step) % (self.size - 1) for step in range(3)):
                    version, audit = next(self.versions), Audit(self.plane)
                    commit = self.repository.release([number], version)
                    start = time.monotonic()
                    agent.wake()
                    ours.append(deployments.when([f"{name(number)}-v{version}"]) - start)
                    agent.wait_until_converged(commit, every=0.05)
                    about = (write.get("name", name(number)) for write in audit.writes())
                    strays += sum(not it.startswith((name(number), "stackpull-state")) for it in about)
                released["spec"]["template"]["spec"]["containers"][0]["image"] = f"example.org/app:{version}"
            (self.plane.folder / "all.json").write_text(json.dumps(theirs))
            script = "git pull; kubectl apply --server-side -f ../all.json"
            everything.append(client.timed(self.plane, script, self.plane.folder / "clone"))
        self.table.times("Commit to one set until its Deployment exists", self.size, ours, "git pull and kubectl apply of all", everything)
        self.table.add("Writes for other sets meanwhile", self.size, strays)

    def commits(self):
        count, marks = self.scaled(1000), []
        with self.agent() as agent:
            for number in range(count):
                _, commit = self.time_a_revert(agent)
                if number + 1 in (max(1, count // 10), count // 2, count):
                    agent.wait_until_converged(commit, every=0.05)
                    marks.append(f"{agent.mebibytes('VmRSS'):.0f} MiB after {number + 1:,}")
        self.table.add("Memory over many commits", self.size, ", ".join(marks))

    def busy(self):
        quiet, busy, bare_quiet, bare_busy, bare = [], [], [], [], self.limit
        with self.agent() as agent:
            for _ in range(self.options.runs):
                for _ in range(5):
                    took, commit = self.time_a_revert(agent)
                    quiet.append(took)
                    agent.wait_until_converged(commit)
                    bare_quiet.append(bare.time())
                version = next(self.versions)
                self.repository.release(range(1, self.size), version)
                bare.git.fetch()
                agent.wake()
                # One revert at once, and one each time that another tenth of the sets is through. The bare client goes in between.
                step = max(2, self.size // 10)
                for number in range(1, self.size, step):
                    took, commit = self.time_a_revert(agent)
                    busy.append(took)
                    self.routes.when([f"{name(min(number + step // 2, self.size - 1))}-v{version}"])
                    bare_busy.append(bare.time())
                    self.routes.when([f"{name(min(number + step, self.size - 1))}-v{version}"])
                agent.wait_until_converged(commit)
            memory = agent.mebibytes()
        for label, summary in ("median", statistics.median), ("slowest", max):
            self.table.times(f"Revert while all other sets roll, {label}", self.size, busy, "on a quiet agent", quiet, summary)
        self.table.times("The median beside the limit under that load", self.size, busy, "the bare client", bare_busy)
        self.table.times("The bare client under that load", self.size, bare_busy, "on a quiet cluster", bare_quiet)
        with self.agent() as agent:
            said = f"{memory:.0f} MiB, {agent.mebibytes():.0f} MiB after a restart"
        self.table.add(f"Peak memory while all sets come to {self.options.runs + 1} stacks each", self.size, said)

    def foreign(self):
        def others(number):
            metadata, labels = {"name": f"other{number}", "namespace": NAMESPACE}, {"app": f"other{number}"}
            pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": "example.org/other"}]}}
            spec = {"replicas": 0, "paused": True, "selector": {"matchLabels": labels}, "template": pod}
            yield {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"key": "x" * 2048}}
            yield {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}
            yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod["spec"]}

        count = self.scaled(10_000)
        with self.agent() as agent:
            before = agent.mebibytes()
            client.send(self.plane, [item for number in range(count) for item in others(number)])
            during = agent.mebibytes()
        with self.agent() as agent:
            said = f"{during:.0f} MiB, {agent.mebibytes():.0f} MiB after a restart"
            # Before it prunes a ConfigMap, the agent reads every pod of the namespace.
            spare = self.repository.path / "spare.yaml"
            spare.write_text("{apiVersion: v1, kind: ConfigMap, metadata: {name: spare}}")
            self.release(agent, [], 0)
            spare.unlink()
            self.release(agent, [], 0)
            names = f"/api/v1/namespaces/{NAMESPACE}/configmaps?fieldSelector=metadata.name=spare"
            wait_for("the ConfigMap to go", lambda: not self.plane.api.get(names)["items"], LONG)
            said += f", {agent.mebibytes():.0f} MiB after a removal"
        self.table.add(f"Peak memory beside {count:,} foreign Secrets, Deployments and pods", self.size, said, f"{before:.0f} MiB without them")


def measure(options, size, table, parts=PARTS):
    parts = [part for part in parts if part in options.only and (size >= max(options.sizes) or part not in AT_LARGEST_ONLY)]
    if parts:
        with ControlPlane(options.binary) as plane:
            scene = Scene(options, size, table, plane)
            table.add("Empty cluster until converged", size, scene.first_start)
            for part in parts:
                getattr(scene, part)()
