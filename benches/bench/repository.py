"""A generated repository, and a Git host for it on loopback."""

import http.server
import os
import subprocess
import threading
from urllib.parse import urlsplit

NAMESPACE = "default"
GIT = ["git", "-c", "user.name=Bench", "-c", "user.email=bench@example.org", "-c", "gc.auto=0"]
ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}


def name(number):
    return f"app{number:05}"


def manifest(number, version):
    app = name(number)
    return f"""\
apiVersion: v1
kind: ConfigMap
metadata:
  name: {app}
data:
  GREETING: Hello from {app}
  LOG_LEVEL: info
---
apiVersion: zalando.org/v1
kind: StackSet
metadata:
  name: {app}
spec:
  ingress:
    hosts: [{app}.example.org]
    backendPort: 8080
  stackLifecycle:
    scaledownTTLSeconds: 86400
  stackTemplate:
    spec:
      version: v{version}
      podTemplate:
        spec:
          containers:
          - name: app
            image: example.org/{app}:{version}
            ports:
            - containerPort: 8080
            envFrom:
            - configMapRef:
                name: {app}
            readinessProbe:
              httpGet: {{path: /healthz, port: 8080}}
            resources:
              requests: {{cpu: 100m, memory: 64Mi}}
"""


def git(folder, *arguments):
    return subprocess.run([*GIT, *arguments], cwd=folder, env=ENV, check=True, capture_output=True, text=True).stdout.strip()


class Repository:
    def __init__(self, folder, sets):
        self.path = folder / "work"
        self._bare = folder / "deploy.git"
        self.bytes_sent = 0
        self.path.mkdir()
        git(self.path, "init", "--initial-branch=main")
        git(folder, "init", "--bare", "--initial-branch=main", self._bare)
        self.release(range(sets), 1)

    def release(self, numbers, version):
        """Commits and pushes."""
        for number in numbers:
            (self._folder(number // 1000) / f"{name(number)}.yaml").write_text(manifest(number, version))
        git(self.path, "add", "--all")
        git(self.path, "commit", "--allow-empty", "--message", f"Release v{version}")
        git(self.path, "push", self._bare, "main")
        return git(self.path, "rev-parse", "HEAD")

    def _folder(self, team):
        """Each further thousand has a folder and a namespace: Kubernetes' controllers search all of one for each pod."""
        folder = self.path / f"team{team}" if team else self.path
        if not folder.exists():
            folder.mkdir()
            (folder / ".stackpull.yaml").write_text(f"namespace: team{team}\n")
            (folder / "namespace.yaml").write_text(f"{{apiVersion: v1, kind: Namespace, metadata: {{name: team{team}}}}}\n")
        return folder

    def set_pull_requests(self, count):
        tip = git(self.path, "rev-parse", "HEAD")
        (self._bare / "packed-refs").write_text(
            "# pack-refs with: peeled fully-peeled sorted \n"
            + "".join(sorted(f"{tip} refs/pull/{number}/head\n" for number in range(count)))
        )

    def serve(self):
        """Returns the URL. The server ends with this process."""
        root, repository = self._bare.parent, self

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def body(self):
                if self.headers["Transfer-Encoding"] != "chunked":
                    return self.rfile.read(int(self.headers["Content-Length"] or 0))
                chunks = []
                while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
                    chunks.append(chunk)
                return b"".join(chunks)

            def do_GET(self):
                url = urlsplit(self.path)
                variables = {
                    "GIT_PROJECT_ROOT": str(root),
                    "GIT_HTTP_EXPORT_ALL": "1",
                    "REQUEST_METHOD": self.command,
                    "PATH_INFO": url.path,
                    "QUERY_STRING": url.query,
                    "CONTENT_TYPE": self.headers["Content-Type"] or "",
                    "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
                    "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
                }
                done = subprocess.run(["git", "http-backend"], input=self.body(), env={**ENV, **variables}, capture_output=True)
                head, _, body = done.stdout.partition(b"\r\n\r\n")
                repository.bytes_sent += len(head) + len(body)
                self.wfile.write(b"HTTP/1.1 200 OK\r\n%s\r\nContent-Length: %d\r\n\r\n%s" % (head, len(body), body))

            do_POST = do_GET

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}/{self._bare.name}"
