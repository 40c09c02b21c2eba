"""What the Git host adds to a way back: its two requests, and its distance."""

from __future__ import annotations

import contextlib
import http.client
import queue
import socket
import ssl
import subprocess
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

ROUND_TRIP = 0.05
HEADERS = {"Git-Protocol": "version=2", "Content-Type": "application/x-git-upload-pack-request"}


class BareClient:
    """Asks for the tip and for its pack over one open connection, and stores nothing."""

    def __init__(self, url: str) -> None:
        self._url = urlsplit(url)
        self._connection = http.client.HTTPConnection(self._url.netloc)
        self._have = self._tip()

    def _ask(self, command: str, *arguments: str) -> bytes:
        first, *rest = (f"{len(line) + 5:04x}{line}\n" for line in (f"command={command}", *arguments))
        body = f"{first}0001{''.join(rest)}0000"
        self._connection.request("POST", f"{self._url.path}/git-upload-pack", body.encode(), HEADERS)
        return self._connection.getresponse().read()

    def _tip(self) -> str:
        return self._ask("ls-refs", "ref-prefix HEAD")[4:44].decode()

    def fetch(self) -> None:
        tip = self._tip()
        pack = self._ask("fetch", "thin-pack", "no-progress", f"want {tip}", f"have {self._have}", "done")
        if b"PACK" not in pack:
            raise ValueError(f"the Git host sent no pack: {pack[:100]!r}")
        self._have = tip


class Distant:
    """The same host over TLS, behind a relay that holds each piece for half of `round_trip`."""

    def __init__(self, url: str, folder: Path) -> None:
        self.round_trip = 0.0
        self.connections: list[socket.socket] = []
        self.ca_file, key = folder / "git-host.pem", folder / "git-host.key"
        request = (
            "req -x509 -days 2 -nodes -newkey rsa:2048 -subj /CN=git -addext subjectAltName=IP:127.0.0.1"
        )
        command = ["openssl", *request.split(), "-keyout", str(key), "-out", str(self.ca_file)]
        subprocess.run(command, check=True, capture_output=True)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(self.ca_file, key)
        self._host = urlsplit(url)
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"https://127.0.0.1:{listener.getsockname()[1]}{self._host.path}"
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()

    def hang_up(self) -> None:
        self.connections[-1].shutdown(socket.SHUT_RDWR)

    def _accept(self, listener: socket.socket) -> None:
        while True:
            outer, _ = listener.accept()
            self.connections.append(outer)
            time.sleep(self.round_trip)  # TCP's own handshake.
            near, far = socket.socketpair()
            self._join(outer, near, delayed=True)
            inner = socket.create_connection(("127.0.0.1", self._host.port or 80))
            self._join(self._tls.wrap_socket(far, server_side=True), inner, delayed=False)

    def _join(self, one: socket.socket, other: socket.socket, delayed: bool) -> None:
        for source, target in (one, other), (other, one):
            if source.family == socket.AF_INET:
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            pieces: queue.Queue[tuple[float, bytes]] = queue.Queue()
            threading.Thread(target=self._receive, args=[source, pieces, delayed], daemon=True).start()
            threading.Thread(target=self._send, args=[pieces, target], daemon=True).start()

    def _receive(
        self, source: socket.socket, pieces: queue.Queue[tuple[float, bytes]], delayed: bool
    ) -> None:
        with contextlib.suppress(OSError):
            while piece := source.recv(65536):
                pieces.put((time.monotonic() + delayed * self.round_trip / 2, piece))
        pieces.put((0, b""))

    def _send(self, pieces: queue.Queue[tuple[float, bytes]], target: socket.socket) -> None:
        with contextlib.suppress(OSError):
            for due, piece in iter(pieces.get, (0, b"")):
                time.sleep(max(0, due - time.monotonic()))
                target.sendall(piece)
            target.shutdown(socket.SHUT_RDWR)
