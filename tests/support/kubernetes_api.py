"""A stand-in for a Kubernetes API server, for the tests that need no real one."""

import json
from contextlib import contextmanager

from tests.support.agents import dry_run
from tests.support.http import json_server
from tests.support.kubernetes import a_kubeconfig, a_node


class Cluster:
    """It has one node, until a test decides otherwise. `pods` answers a request for them."""

    def __init__(self):
        self.nodes = [a_node("n1", labels={"aro-hcp.azure.com/role": "worker"}, cpu="4")]
        self.jobs = None
        self.pods = lambda _request: (200, {"items": []})
        self.accepts = lambda _request: True
        self.requests = []

    @property
    def tokens(self):
        return {request.headers["Authorization"] for request in self.requests}

    def respond(self, request):
        self.requests.append(request)
        if not self.accepts(request):
            return 401, {"message": "Unauthorized"}
        if request.path == "/api/v1/pods":
            return self.pods(request)
        if request.path == "/apis/batch/v1/jobs" and self.jobs is not None:
            return 200, {"items": self.jobs}
        if request.path.startswith("/apis/"):
            return 404, b"404 page not found"
        return 200, {"items": self.nodes if request.path == "/api/v1/nodes" else []}

    def look(self, *arguments):
        return dry_run(
            "kubernetes", "--target", "East", *arguments, env={"KUBECONFIG": self.config}
        )


@contextmanager
def a_cluster(folder, **tls):
    """A running `Cluster`, whose kubeconfig is the file `config` in `folder`."""
    cluster = Cluster()
    with json_server(cluster.respond, **tls) as cluster.url:
        cluster.config = str(folder / "config")
        (folder / "config").write_text(json.dumps(a_kubeconfig(cluster.url)))
        yield cluster
