"""A stand-in for all the kubelets of a control plane. It runs no container.

A bound pod becomes ready, and then does what its first container's command says: `sleep 2` succeeds
after two seconds, `false` fails, and anything else succeeds at once. A pod that is deleted takes as
many seconds to stop as its annotation `test/stops-in` says.
"""

import json
import threading
import time
from contextlib import suppress

import httpx

from tests.support.kubernetes import RUNNING


class Watch(threading.Thread):
    """Calls `on_change(change, item)` for all that there is, and again after each outage."""

    def __init__(self, plane, path, on_change):
        super().__init__(daemon=True)
        self._plane, self._path, self._on_change = plane, path, on_change
        self.is_stopped = False

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.is_stopped = True

    def run(self):
        while not self.is_stopped and not self._plane.http.is_closed:
            with suppress(httpx.HTTPError, RuntimeError):
                self._follow()
            time.sleep(0.2)

    def _follow(self):
        with self._plane.http.stream("GET", f"{self._path}?watch=1", timeout=None) as response:
            for line in response.iter_lines() if response.is_success else ():
                if self.is_stopped or (change := json.loads(line))["type"] == "ERROR":
                    return
                self._on_change(change["type"], change["object"])


class Kubelet(Watch):
    def __init__(self, plane):
        super().__init__(plane, "/api/v1/pods", self._on_pod)
        self._begun = set()

    def finish(self, namespace):
        """Have the running pods of a namespace succeed now."""
        for pod in self._plane.call("GET", f"/api/v1/namespaces/{namespace}/pods")["items"]:
            if pod["status"]["phase"] == "Running":
                self._end(pod, "Succeeded")

    def let_stop(self, namespace):
        """Have the pods of a namespace that are being deleted stop now."""
        for pod in self._plane.call("GET", f"/api/v1/namespaces/{namespace}/pods")["items"]:
            if "deletionTimestamp" in pod["metadata"]:
                self._stop(pod)

    def _on_pod(self, change, pod):
        metadata = pod["metadata"]
        if change == "DELETED" or not pod["spec"].get("nodeName"):
            return
        if "deletionTimestamp" in metadata:
            self._once(
                pod, self._stop, float(metadata.get("annotations", {}).get("test/stops-in", 0))
            )
        elif pod["status"]["phase"] == "Pending":
            self._once(pod, self._run, 0)

    def _once(self, pod, action, after_s):
        if (key := (pod["metadata"]["uid"], action.__name__)) not in self._begun:
            self._begun.add(key)
            _later(after_s, action, pod)

    def _run(self, pod):
        self._call("PATCH", pod, "/status", {"status": RUNNING})
        program, *arguments = pod["spec"]["containers"][0].get("command", ["true"])
        runs_s = float(arguments[0]) if program == "sleep" else 0
        _later(runs_s, self._exit, pod, "Failed" if program == "false" else "Succeeded")

    def _exit(self, pod, phase):
        if (pod["metadata"]["uid"], "_stop") not in self._begun:
            self._end(pod, phase)

    def _stop(self, pod):
        if pod["status"]["phase"] != "Succeeded":
            self._end(pod, "Failed")
        self._call("DELETE", pod, "", {"gracePeriodSeconds": 0})

    def _end(self, pod, phase):
        conditions = [{"type": "Ready", "status": "False"}]
        self._call("PATCH", pod, "/status", {"status": {"phase": phase, "conditions": conditions}})

    def _call(self, method, pod, suffix, body):
        """Like a real kubelet, it tries until the API server is back."""
        metadata = pod["metadata"]
        path = f"/api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}{suffix}"
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        while not self.is_stopped:
            with suppress(httpx.HTTPError, RuntimeError):
                status = self._plane.http.request(method, path, json=body, headers=headers)
                if status.status_code < 429 and status.status_code != 403:
                    return
            time.sleep(0.2)


def _later(seconds, action, *arguments):
    timer = threading.Timer(min(seconds, 86400), action, arguments)
    timer.daemon = True
    timer.start()
