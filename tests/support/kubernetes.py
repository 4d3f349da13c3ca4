"""A real Kubernetes control plane: etcd, kube-apiserver with RBAC enforced, and kube-scheduler.

    with ControlPlane(tmp_path) as cluster:
        cluster.start()                            # or start_api(), then start_scheduler()
        cluster.apply(a_node("n1", cpu="4"))       # any manifests, as the administrator
        cluster.call("GET", "/api/v1/nodes")
        cluster.kubeconfig_of("billet-agent", "billet-agent")   # a service account's rights

There is no kubelet, so a test sets a pod's status itself. Until `start_controllers()`, a Job makes
no pods and nothing is deleted along with its owner. All of it blocks.
"""

import base64
import json
import secrets
import socket
import ssl
import subprocess
import time
from pathlib import Path

import httpx
import trustme
import yaml

from tests.support.servers import free_port
from tests.support.tools import conda_tool

HOST = "127.0.0.1"
SERVER_NAME = "api.billet.test"
START_TIMEOUT_S = 150
CONTROLLERS = [
    "clusterrole-aggregation-controller",
    "cronjob-controller",
    "garbage-collector-controller",
    "job-controller",
    "replicaset-controller",
    "ttl-after-finished-controller",
]


def kustomize(folder):
    """The manifests that `kubectl apply -k` would send."""
    command = [conda_tool("kubernetes-client", "kubectl"), "kustomize", folder]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return list(yaml.safe_load_all(done.stdout))


class ControlPlane:
    """`env` is the servers' whole environment, such as `{"GOGC": "400"}`.

    `fsync=False` spares the disk, where the data is thrown away and no speed is measured.
    """

    def __init__(self, folder: Path, *, env=None, fsync=False):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.env = env or {}
        self.fsync = fsync
        self.processes: dict[str, subprocess.Popen] = {}
        self.port, self._etcd_port, self._peer_port = (free_port() for _ in range(3))
        self.url = f"https://{HOST}:{self.port}"
        self.token = secrets.token_hex(16)
        self.ca_file = folder / "ca.pem"
        self.authority = authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        certificate = authority.issue_cert(HOST, SERVER_NAME)
        certificate.cert_chain_pems[0].write_to_path(folder / "tls.crt")
        certificate.private_key_pem.write_to_path(folder / "tls.key")
        self.kubeconfig = self._write_kubeconfig("admin", self.token)
        self.http = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self.token}"},
            verify=ssl.create_default_context(cafile=self.ca_file),
            timeout=60,
            trust_env=False,
        )
        self._kinds = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def start(self):
        self.start_api()
        self.start_scheduler()
        return self

    def start_api(self, *flags):
        """Start etcd and the API server, or whichever is stopped, and wait until they serve."""
        etcd, peer = f"http://{HOST}:{self._etcd_port}", f"http://{HOST}:{self._peer_port}"
        if "etcd" not in self.processes:
            self._spawn(
                conda_tool("etcd", "etcd"),
                f"--data-dir={self.folder / 'etcd'}",
                f"--listen-client-urls={etcd}",
                f"--advertise-client-urls={etcd}",
                f"--listen-peer-urls={peer}",
                f"--initial-advertise-peer-urls={peer}",
                f"--initial-cluster=default={peer}",
                f"--unsafe-no-fsync={not self.fsync}",
            )
            self.until(self._etcd_listens, "etcd", START_TIMEOUT_S)
        tokens = self.folder / "tokens.csv"
        tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        self._spawn(
            conda_tool("kubernetes-server", "kube-apiserver"),
            f"--etcd-servers={etcd}",
            f"--bind-address={HOST}",
            f"--advertise-address={HOST}",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            f"--tls-cert-file={self.folder / 'tls.crt'}",
            f"--tls-private-key-file={self.folder / 'tls.key'}",
            f"--token-auth-file={tokens}",
            f"--client-ca-file={self.ca_file}",
            "--anonymous-auth=false",
            "--authorization-mode=RBAC",
            f"--service-account-issuer=https://{HOST}",
            f"--service-account-key-file={self.folder / 'tls.crt'}",
            f"--service-account-signing-key-file={self.folder / 'tls.key'}",
            "--service-cluster-ip-range=10.0.0.0/24",
            # Both wait for a controller: for an account in each namespace, and to lift a taint.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            "--enable-priority-and-fairness=false",
            "--profiling=false",
            *flags,
        )
        self.until(self._api_serves, "kube-apiserver", START_TIMEOUT_S)
        return self

    def start_scheduler(self, **settings):
        """Start kube-scheduler, with more fields of its configuration, and wait until it works."""
        configuration = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": 5000, "burst": 5000},
            "leaderElection": {"leaderElect": False},
            "enableProfiling": False,
            "enableContentionProfiling": False,
        }
        path = self.folder / "scheduler.json"
        path.write_text(json.dumps(configuration | settings))
        scheduler = conda_tool("kubernetes-server", "kube-scheduler")
        self._spawn(scheduler, f"--config={path}", "--secure-port=0")
        self.apply(a_pod("warm-up"))
        pod = "/api/v1/namespaces/default/pods/warm-up"
        self.until(
            lambda: self.call("GET", pod)["status"].get("conditions"), "a verdict", START_TIMEOUT_S
        )
        self.call("DELETE", f"{pod}?gracePeriodSeconds=0")

    def start_controllers(self):
        """Start those that look after Jobs, each under its own account, as kubeadm has it."""
        self._spawn(
            conda_tool("kubernetes-server", "kube-controller-manager"),
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join(CONTROLLERS)}",
            "--use-service-account-credentials",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=2000",
            "--kube-api-burst=2000",
        )
        role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/edit"
        self.until(lambda: self.call("GET", role).get("rules"), "the controllers", START_TIMEOUT_S)

    def stop(self, name):
        """Kill one of the servers, such as `kube-apiserver`."""
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def close(self):
        for name in reversed(list(self.processes)):
            self.stop(name)
        self.http.close()

    def call(self, method, path, body=None):
        """One call as the administrator. A PATCH is a merge patch."""
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        response = self.http.request(method, path, json=body, headers=headers)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json()

    def apply(self, *manifests):
        """Apply each as kubectl does on the server's side, and then its status if it has one."""
        applied = []
        for manifest in manifests:
            path = self.path_of(manifest)
            response = self.http.patch(
                path,
                params={"fieldManager": "test", "force": "true", "fieldValidation": "Strict"},
                content=json.dumps(manifest),
                headers={"Content-Type": "application/apply-patch+yaml"},
            )
            assert response.is_success, f"{path}: {response.status_code} {response.text}"
            applied.append(response.json())
            if "status" in manifest:
                applied[-1] = self.call("PATCH", f"{path}/status", {"status": manifest["status"]})
        return applied

    def path_of(self, manifest):
        version, kind, metadata = manifest["apiVersion"], manifest["kind"], manifest["metadata"]
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"

        def discovered():
            if (version, kind) not in self._kinds:
                reply = self.http.get(root)
                for each in reply.json()["resources"] if reply.is_success else ():
                    if "/" not in each["name"]:
                        self._kinds[version, each["kind"]] = each
            return self._kinds.get((version, kind))

        resource = self.until(discovered, f"{version} to serve {kind}")
        if resource["namespaced"]:
            root += f"/namespaces/{metadata.get('namespace', 'default')}"
        return f"{root}/{resource['name']}/{metadata['name']}"

    def kubeconfig_of(self, namespace, account):
        """A kubeconfig with a real token of this service account."""
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        token = self.call("POST", path, {"spec": {}})["status"]["token"]
        return self._write_kubeconfig(account, token)

    def allows(self, namespace, account, /, **attributes):
        """Whether RBAC lets a service account do this: `verb="list", resource="pods"`."""
        user = f"system:serviceaccount:{namespace}:{account}"
        review = {"spec": {"user": user, "resourceAttributes": attributes}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return self.call("POST", path, review)["status"]["allowed"]

    def until(self, condition, what, timeout_s=60):
        """The condition's first true value. Fails at once if a server has died."""
        deadline = time.monotonic() + timeout_s
        while not (value := condition()):
            for name, process in self.processes.items():
                if process.poll() is not None:
                    log = (self.folder / f"{name}.log").read_text()[-2000:]
                    raise AssertionError(f"{name} exited with {process.returncode}:\n{log}")
            assert time.monotonic() < deadline, f"waited {timeout_s} s for {what}"
            time.sleep(0.1)
        return value

    def _spawn(self, program, *flags):
        with (self.folder / f"{program.name}.log").open("ab") as log:
            # Nothing is inherited, which keeps proxies and ETCD_* settings out.
            self.processes[program.name] = subprocess.Popen(
                [program, *flags], stdout=log, stderr=log, env=self.env
            )

    def _etcd_listens(self):
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self._etcd_port)) == 0

    def _api_serves(self):
        try:
            paths = ("/readyz", "/api/v1/namespaces/default")
            return all(self.http.get(path).is_success for path in paths)
        except httpx.TransportError:
            return False

    def _write_kubeconfig(self, user, token):
        path = self.folder / f"{user}.kubeconfig"
        path.write_text(json.dumps(a_kubeconfig(self.url, token, ca_file=self.ca_file)))
        return path


def a_kubeconfig(url, token="a-token", *, ca_file=None):
    cluster = {"server": url} | ({"certificate-authority": str(ca_file)} if ca_file else {})
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }


def as_data(pem):
    """A trustme PEM, as the value of a kubeconfig's `-data` field."""
    return base64.b64encode(pem.bytes()).decode()


def issued(certificate):
    """A trustme certificate, as the status that an exec plugin prints."""
    return {
        "clientCertificateData": certificate.cert_chain_pems[0].bytes().decode(),
        "clientKeyData": certificate.private_key_pem.bytes().decode(),
    }


def a_plugin(folder, *statuses, version="v1"):
    """The `exec` of a kubeconfig in `folder`. It prints each status in turn, then the last again.

    It leaves what it was told in the file `exec-info`.
    """
    kind = {"kind": "ExecCredential", "apiVersion": f"client.authentication.k8s.io/{version}"}
    answers = (json.dumps(kind | {"status": status}) + "\n" for status in statuses)
    (folder / "answers").write_text("".join(answers))
    (folder / "login").write_text(
        '#!/bin/sh\ncd "$(dirname "$0")"\nprintf %s "$KUBERNETES_EXEC_INFO" > exec-info\n'
        'echo >> runs\nhead -n "$(grep -c "" runs)" answers | tail -n 1\n'
    )
    (folder / "login").chmod(0o700)
    return {"apiVersion": kind["apiVersion"], "command": "./login", "interactiveMode": "Never"}


CORDONED = {"unschedulable": True}


def tainted(key, value="", *, effect="NoSchedule"):
    """A node's spec."""
    return {"taints": [{"key": key, "value": value, "effect": effect}]}


def a_node(name, *, labels=None, ready=True, spec=None, **allocatable):
    allocatable = {"pods": "110"} | allocatable
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": spec or {},
        "status": {
            "capacity": allocatable,
            "allocatable": allocatable,
            "conditions": [{"type": "Ready", "status": str(ready)}],
        },
    }


def a_container(name="main", *, sidecar=False, **requests):
    resources = {"requests": requests, "limits": requests}
    container = {"name": name, "image": "never-pulled", "resources": resources}
    return container | ({"restartPolicy": "Always"} if sidecar else {})


RUNNING = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
UNSCHEDULABLE = {
    "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
}
GATED = {"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]}


def term(key, operator, *values, field=False):
    requirement = {"key": key, "operator": operator} | ({"values": list(values)} if values else {})
    return {"matchFields" if field else "matchExpressions": [requirement]}


def requiring(*terms):
    """A pod's spec, with a node affinity that any one of the terms satisfies."""
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return {"affinity": {"nodeAffinity": required}}


def a_pod(name, *, workload=None, node=None, status=None, metadata=None, spec=None, **requests):
    annotations = {} if workload is None else {"billet/workload": workload}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "annotations": annotations}
        | (metadata or {}),
        "spec": {"containers": [a_container(**requests)]}
        | ({"nodeName": node} if node else {})
        | (spec or {}),
    } | ({"status": status} if status else {})
