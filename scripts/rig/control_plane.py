"""Real etcd, kube-apiserver and kube-controller-manager, on loopback and without root."""

import base64
import json
import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

from . import RigError, crds, gateway, wait_for
from .api import UNREACHABLE, Api, ApiError
from .kubelet import StandIn
from .processes import Exited, Processes, free_ports

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl")
USERS = ("admin", "agent")


class MissingPrograms(RigError):
    pass


def signing_key():
    """A P-256 key in the form of RFC 5915. Its public half is optional, so no sums are needed."""
    order = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
    scalar = (1 + secrets.randbelow(order - 1)).to_bytes(32, "big")
    der = bytes.fromhex("3031 020101 0420") + scalar + bytes.fromhex("a00a 06082a8648ce3d030107")
    label = "EC PRIVATE KEY"
    return f"-----BEGIN {label}-----\n{base64.encodebytes(der).decode()}-----END {label}-----\n"


class ControlPlane:
    """A context manager. All its state is in one temporary folder, which goes with it."""

    def __init__(self, stackpull=None):
        """`stackpull` is a binary whose CRDs are to be installed."""
        self._stackpull = stackpull
        self._tokens = {user: secrets.token_hex(16) for user in USERS}

    def __enter__(self):
        if missing := [program for program in PROGRAMS if not shutil.which(program)]:
            raise MissingPrograms(f"{', '.join(missing)} not found; run scripts/tools")
        self.folder = Path(tempfile.mkdtemp(prefix="stackpull-"))
        self.audit_log = self.folder / "audit.log"
        self.processes = Processes(self.folder)
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.processes.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def kubeconfig(self, user="admin"):
        return self.folder / f"{user}.kubeconfig"

    def env(self, user="admin"):
        """The environment for a client, which then reads none of the caller's own settings."""
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("KUBE", "STACKPULL_"))}
        kept = {k: v for k, v in kept.items() if not k.lower().endswith("_proxy")}
        cache = str(self.folder / "kubecache")
        return {**kept, "KUBECONFIG": str(self.kubeconfig(user)), "KUBECACHEDIR": cache, "KUBERC": "off"}

    def apply(self, documents):
        command = ["kubectl", "apply", "--server-side", "--validate=false", "-f", "-"]
        self._run(command, input=documents)

    def _start(self):
        (self.folder / "signing.key").write_text(signing_key())
        lines = [f"{token},{user},{user},system:masters\n" for user, token in self._tokens.items()]
        (self.folder / "tokens.csv").write_text("".join(lines))
        for attempts_left in (2, 1, 0):
            try:
                self._start_api_server()
                break
            except Exited as error:
                # Another program may take a free port before ours binds it.
                if not attempts_left or "address already in use" not in str(error):
                    raise
                self.processes.stop()
                shutil.rmtree(self.folder / "etcd", ignore_errors=True)
        # CRDs first: the garbage collector looks for new kinds only every 30 s.
        self._install_crds()
        self._start_controllers()
        StandIn(self.api).start()
        gateway.StandIn(self.api).start()

    def _start_api_server(self):
        client_port, peer_port, port = free_ports(3)
        client, peer = f"http://127.0.0.1:{client_port}", f"http://127.0.0.1:{peer_port}"
        etcd = {
            "data-dir": self.folder / "etcd",
            "logger": "zap",
            "unsafe-no-fsync": "true",
            "heartbeat-interval": 20,
            "election-timeout": 200,
            "listen-client-urls": client,
            "advertise-client-urls": client,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
        }
        self._start_server("etcd", etcd)
        api_server = {
            "etcd-servers": client,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": port,
            "cert-dir": self.folder,
            "endpoint-reconciler-type": "none",
            "service-cluster-ip-range": "10.96.0.0/16",
            "token-auth-file": self.folder / "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": self.folder / "signing.key",
            "service-account-signing-key-file": self.folder / "signing.key",
            "audit-policy-file": Path(__file__).with_name("audit-policy.yaml"),
            "audit-log-path": self.audit_log,
            "audit-log-maxsize": 10_000,  # In MB. Readers keep offsets, so it must not rotate.
            # With these, a test can do what a mutating webhook does, without a server.
            "feature-gates": "MutatingAdmissionPolicy=true",
            "runtime-config": "admissionregistration.k8s.io/v1beta1=true",
        }
        self._start_server("kube-apiserver", api_server)

        certificate = self.folder / "apiserver.crt"  # The server signs its own.
        for user, token in self._tokens.items():
            cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(certificate)}
            config = {
                "apiVersion": "v1",
                "kind": "Config",
                "current-context": "rig",
                "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": user}}],
                "clusters": [{"name": "rig", "cluster": cluster}],
                "users": [{"name": user, "user": {"token": token}}],
            }
            self.kubeconfig(user).write_text(json.dumps(config, indent=2))

        def ready():
            self.api = Api(port, certificate, self._tokens["admin"])
            return self.api.request("GET", "/readyz")

        self._wait_for("the API server", ready)

    def _install_crds(self):
        self.apply(crds.documents())
        if self._stackpull:
            self.apply(self._run([self._stackpull, "crds"]))

        def established():
            found = self.api.get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")
            return all(
                any(c["type"] == "Established" and c["status"] == "True" for c in conditions or [])
                for conditions in (crd["status"].get("conditions") for crd in found["items"])
            )

        self._wait_for("the CRDs", established)

    def _start_controllers(self):
        flags = {
            "kubeconfig": self.kubeconfig(),
            "leader-elect": "false",
            "secure-port": 0,
            "kube-api-qps": 1000,
            "kube-api-burst": 2000,
            "horizontal-pod-autoscaler-sync-period": "2s",
            "flex-volume-plugin-dir": self.folder / "flexvolume",
        }
        self._start_server("kube-controller-manager", flags)
        account = "/api/v1/namespaces/default/serviceaccounts/default"
        self._wait_for("the controllers", lambda: self.api.get(account))

    def _start_server(self, program, flags):
        command = [program, *(f"--{flag}={value}" for flag, value in flags.items())]
        self.processes.start(program, command, self.env())

    def _wait_for(self, what, probe):
        def attempt():
            self.processes.check()
            try:
                return probe()
            except (ApiError, *UNREACHABLE):
                return False

        wait_for(what, attempt, every=0.1)

    def _run(self, command, **options):
        done = subprocess.run(command, env=self.env(), capture_output=True, encoding="utf-8", **options)
        if done.returncode:
            raise RigError(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
        return done.stdout
