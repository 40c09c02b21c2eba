"""The agent as a process, and what it costs."""

import http.client
import json
import os
import subprocess
from pathlib import Path

from rig import RigError, wait_for
from rig.processes import die_with_parent, free_ports

GATEWAY = ["--gateway", "gateways/public"]
TOKEN = "a-webhook-secret-for-the-benchmark"
LONG = 7200


class Agent:
    """A context manager."""

    def __init__(self, binary, plane, url, interval="1h", paths=(), ca_file=None):
        self._plane = plane
        self._port, self._webhook = free_ports(2)
        self._log = plane.folder / "stackpull.log"
        secret = plane.folder / "webhook-secret"
        secret.write_text(TOKEN)
        flags = {
            "repo": url,
            "interval": interval,
            "cache-dir": plane.folder / "cache",
            "listen": f"127.0.0.1:{self._port}",
            "webhook-listen": f"127.0.0.1:{self._webhook}",
            "webhook-secret-file": secret,
        }
        command = [binary, "run", *GATEWAY, *(f"--{flag}={value}" for flag, value in flags.items())]
        command += [f"--path={path}" for path in paths]
        command += [f"--git-ca-file={ca_file}"] if ca_file else []
        with open(self._log, "wb") as log:
            self._process = subprocess.Popen(command, env=plane.env("agent"), stderr=log, preexec_fn=die_with_parent)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()

    def _call(self, port, method, path, headers):
        if self._process.poll() is not None:
            raise RigError(f"the agent has ended:\n{self._log.read_text()[-2000:]}")
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        try:
            connection.request(method, path, headers=headers)
            return connection.getresponse().read()
        finally:
            connection.close()

    def wake(self):
        self._call(self._webhook, "POST", "/", {"X-Gitlab-Token": TOKEN})

    def wait_until_acting(self):
        wait_for("the agent to act", lambda: "syncing" in self._log.read_text(), every=0.01)

    def wait_until_converged(self, commit, every=0.5):
        def is_converged():
            try:
                status = json.loads(self._call(self._port, "GET", "/status.json", {}))
            except ConnectionError:
                return False
            return status["commit"] == commit and status["settled"] and all(s["state"] == "Ready" for s in status["sets"])

        wait_for("the agent to converge", is_converged, LONG, every)

    def errors(self):
        return self._log.read_text().count("ERROR")

    def mebibytes(self, field="VmHWM"):
        lines = Path(f"/proc/{self._process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024

    def cpu_seconds(self):
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Audit:
    """The agent's requests from now on, as the API server logs them."""

    def __init__(self, plane):
        self._path = plane.audit_log
        self._start = self._path.stat().st_size

    def _requests(self):
        with open(self._path, "rb") as log:
            log.seek(self._start)
            events = [json.loads(line) for line in log if line.endswith(b"\n")]
        return [e for e in events if "objectRef" in e and e["objectRef"]["resource"] != "leases"]

    def writes(self):
        """What each write was about. The Lease does not count."""
        return [e["objectRef"] for e in self._requests() if e["verb"] not in ("get", "list", "watch")]

    def lists(self):
        return sum(e["verb"] == "list" for e in self._requests())
