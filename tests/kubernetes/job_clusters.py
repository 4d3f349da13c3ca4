"""Clusters that run Jobs, with the shipped roles and policies, and the Jobs of the tests."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.kubernetes.clusters import install_agent
from tests.support.kubelet import Kubelet
from tests.support.kubernetes import ControlPlane, a_node, kustomize, tainted
from tests.support.tools import conda_tool

DEPLOY = Path(__file__).parents[2] / "deploy" / "dispatcher"
ACCOUNT = ("billet-dispatcher", "billet-dispatcher")
GPU, MODEL = "nvidia.com/gpu", "nvidia.com/gpu.product"
TEAMS = ("vision", "speech", "robots", "search", "maps")
LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/billet-dispatcher"
MANAGED = {"managedBy": "billet.dev/dispatcher"}


class JobCluster(ControlPlane):
    def start(self):
        self.start_api()
        self.start_controllers()
        self.start_scheduler()
        self.kubelet = Kubelet(self)
        self.kubelet.start()
        return self

    def install(self, *parts, teams=TEAMS):
        """`.agent` and `.dispatcher` are then kubeconfigs that have the shipped rights alone."""
        self.agent = install_agent(self)
        for part in parts:
            self.apply(*kustomize(DEPLOY / part))
        for team in teams:
            self.add_team(team)
        self.dispatcher = self.kubeconfig_of(*ACCOUNT)
        jobs = f"/apis/batch/v1/namespaces/{teams[0]}/jobs?dryRun=All"
        trial = a_job("trial")
        self.until(lambda: self.http.post(jobs, json=trial).status_code == 403, "the policy")

    def add_team(self, team):
        """A namespace with a queue, in which the user of the same name is a researcher."""
        metadata = {"name": team, "labels": {"billet/queue": team}}
        binding = {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "RoleBinding",
            "metadata": {"name": "researchers", "namespace": team},
            "roleRef": {"kind": "ClusterRole", "name": "edit"},
            "subjects": [{"kind": "User", "name": team}],
        }
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}, binding)

    def add_nodes(self, count, gpus, model):
        labels, size = {MODEL: model}, {GPU: str(gpus), "cpu": "64"}
        spec = tainted(GPU, "present")
        self.apply(
            *(a_node(f"{model}-{n}", labels=labels, spec=spec, **size) for n in range(count))
        )

    def kubectl(self, team, *arguments, stdin=None, check=True):
        """As that team's researcher, in its namespace."""
        program = conda_tool("kubernetes-client", "kubectl")
        flags = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder / 'cache'}"]
        done = subprocess.run(
            [program, *flags, f"--as={team}", f"--namespace={team}", *arguments],
            input=stdin and json.dumps(stdin),
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert (done.returncode == 0) == check, done.stdout + done.stderr
        return done.stdout + done.stderr

    def submit(self, team, job):
        """Returns its workload's ID."""
        path = f"/apis/batch/v1/namespaces/{team}/jobs"
        return f"{team}/{job['metadata']['name']}/{self.call('POST', path, job)['metadata']['uid']}"

    def jobs(self, team=None):
        path = f"/apis/batch/v1/namespaces/{team}/jobs" if team else "/apis/batch/v1/jobs"
        return self.call("GET", path)["items"]

    def job(self, team, name):
        return next((job for job in self.jobs(team) if job["metadata"]["name"] == name), None)

    def pods(self, team, phase=None):
        pods = self.call("GET", f"/api/v1/namespaces/{team}/pods")["items"]
        return [pod for pod in pods if phase in (None, pod["status"]["phase"])]

    def status(self, team, name):
        return self.job(team, name)["metadata"].get("annotations", {}).get("billet/status", "")

    def events(self, team, reason):
        events = self.call("GET", f"/api/v1/namespaces/{team}/events?fieldSelector=reason={reason}")
        return [each["message"] for each in events["items"]]

    def clear(self):
        now = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        for item in self.call("GET", "/api/v1/namespaces")["items"]:
            namespace = f"namespaces/{item['metadata']['name']}"
            for kind in ("cronjobs", "jobs"):
                self.call("DELETE", f"/apis/batch/v1/{namespace}/{kind}", now)
            for kind in ("pods", "events"):
                self.call("DELETE", f"/api/v1/{namespace}/{kind}", now)
        self.call("DELETE", "/api/v1/nodes")
        self.http.delete(LEASE)


@contextmanager
def job_clusters(folder, *names, **options):
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        # Each is fetched once, before several threads would ask for it.
        conda_tool("etcd", "etcd")
        conda_tool("kubernetes-server", "kube-apiserver")
        options["env"] = {"GOGC": "400"}  # Less of the few cores goes to collecting garbage.
        clusters = [stack.enter_context(JobCluster(folder / name, **options)) for name in names]
        yield list(threads.map(JobCluster.start, clusters))


def merged_kubeconfig(path, **files):
    """One file with a context for each of these, by its keyword."""
    merged = {"apiVersion": "v1", "kind": "Config", "current-context": next(iter(files))}
    merged |= {"clusters": [], "users": [], "contexts": []}
    for name, file in files.items():
        one = json.loads(file.read_text())
        merged["clusters"].append(one["clusters"][0] | {"name": name})
        merged["users"].append(one["users"][0] | {"name": name})
        merged["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
    path.write_text(json.dumps(merged))
    return path


def a_job(name, command="true", *, pods=1, gpus=1, labels=None, stops_in=0, pod=None, **spec):
    """As people write them: GPUs as a limit alone, and a toleration of any value."""
    container = {
        "name": "main",
        "image": "never-pulled",
        "command": command.split(),
        "resources": {"limits": {GPU: gpus}},
    }
    template = {
        "metadata": {"annotations": {"test/stops-in": str(stops_in)}},
        "spec": {
            "restartPolicy": "Never",
            "containers": [container],
            "tolerations": [{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}],
        }
        | (pod or {}),
    }
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {"parallelism": pods, "completions": pods, "template": template} | spec,
    }


def condition(job, kind):
    found = (each for each in job["status"].get("conditions", ()) if each["type"] == kind)
    return next((each for each in found if each["status"] == "True"), None)
