"""A pool whose clusters report, and whose Jobs a dispatcher runs."""

import json
import subprocess

from tests.kubernetes.fleet import Fleet
from tests.kubernetes.job_clusters import GPU, MANAGED, MODEL, a_job, merged_kubeconfig
from tests.support.servers import BILLET


class Dispatching(Fleet):
    """With no `members`, Jobs run on the hub, whose target is then `only`."""

    def __init__(self, nats_url, pool, folder, hub, **members):
        super().__init__(nats_url, pool, folder)
        self.hub, self.members = hub, members
        self.clusters = members or {"only": hub}
        self.configure()
        files = {name: each.dispatcher for name, each in ({"hub": hub} | members).items()}
        self.kubeconfig = merged_kubeconfig(folder / "kubeconfig", **files)
        for cluster in {hub, *members.values()}:
            self.callback(cluster.clear)

    def configure(self, **policy):
        super().configure(models={GPU: MODEL}, retry_after="2s", fit_against="current", **policy)

    def quotas(self, **gpus):
        for name, amount in gpus.items():
            self.send("config", type="queue.configured", name=name, quota={GPU: amount})

    def report(self, interval="1s"):
        for target, cluster in self.clusters.items():
            flags = (f"--target={target}", f"--kubeconfig={cluster.agent}", "--no-usage")
            self.start(target, "agent", "kubernetes", *flags, f"--interval={interval}")
        for target in self.clusters:
            self.until(lambda target=target: self.events(target, "capacity.updated"))

    def dispatch(self, *flags, name="dispatcher", members=None):
        members = [f"--member={each}={each}" for each in members or self.members]
        return self.start(
            name, "dispatcher", f"--kubeconfig={self.kubeconfig}", "--lease=3s", *members, *flags
        )

    def job(self, *arguments, **fields):
        return a_job(*arguments, **(MANAGED if self.members else {"suspend": True}) | fields)

    def submit(self, team, *arguments, **fields):
        return self.hub.submit(team, self.job(*arguments, **fields))

    def shows(self, team, name, text):
        self.until(lambda: text in self.hub.status(team, name))

    def billet(self, *arguments):
        command = [*BILLET, *arguments, "--json", f"--pool={self.pool}"]
        command.append(f"--nats={self._env['BILLET_NATS_URL']}")
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
