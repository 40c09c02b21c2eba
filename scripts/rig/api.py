"""Just enough of a Kubernetes client, for an API server on loopback."""

import http.client
import json
import select
import ssl
import threading

UNREACHABLE = (OSError, http.client.HTTPException)


class ApiError(Exception):
    def __init__(self, code, message):
        super().__init__(f"{code}: {message}")
        self.code = code


class Api:
    def __init__(self, port, ca_file, token):
        self._port = port
        self._tls = ssl.create_default_context(cafile=str(ca_file))
        self._headers = {"Authorization": f"Bearer {token}"}
        self._per_thread = threading.local()

    def get(self, path):
        """The object at `path`, or None."""
        try:
            return json.loads(self.request("GET", path))
        except ApiError as error:
            if error.code == 404:
                return None
            raise

    def merge(self, path, patch):
        self.request("PATCH", path, json.dumps(patch), "application/merge-patch+json")

    def watch(self, path):
        """Yields (type, object): first for all that exists, then for each change."""
        connection = self._connect(timeout=None)
        try:
            connection.request("GET", f"{path}?watch=1&resourceVersion=0", headers=self._headers)
            response = connection.getresponse()
            if response.status != 200:
                raise ApiError(response.status, response.read().decode())
            for line in response:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"]["message"])
                yield event["type"], event["object"]
        finally:
            connection.close()

    def request(self, method, path, body=None, content_type="application/json"):
        if not hasattr(self._per_thread, "connection"):
            self._per_thread.connection = self._connect(timeout=30)
        connection = self._per_thread.connection
        if connection.sock and select.select([connection.sock], [], [], 0)[0]:
            connection.close()  # The server has closed it for being idle.
        try:
            connection.request(method, path, body, {**self._headers, "Content-Type": content_type})
            response = connection.getresponse()
            text = response.read().decode()
        except UNREACHABLE:
            connection.close()  # The next request opens it again.
            raise
        if response.status >= 300:
            raise ApiError(response.status, text)
        return text

    def _connect(self, timeout):
        return http.client.HTTPSConnection(
            "127.0.0.1", self._port, context=self._tls, timeout=timeout
        )
