"""A generated day with what a production cluster has besides, and with troubles of its workloads.

Nodes come and go, builds deploy all day under thousands of short-lived accounts, and leaders hand
over. None of that is an incident.

    PYTHONPATH=tests python -m support.busy_day --out day --story nodes --hours 24
"""

from typing import ClassVar

from support import long_day
from support.day_lines import Call, Line, stamp
from support.long_day import ACCOUNT, Day

MANAGER = "kube-controller-manager/v1.29.4"
KUBECTL = "kubectl/v1.29.4"
RENEWAL, MARKED_AFTER = 10, 45  # seconds


def controller(name):
    return f"{ACCOUNT}kube-system:{name}", MANAGER


class BusyDay(Day):
    STORIES: ClassVar = Day.STORIES | {
        "nodes": "three nodes stop renewing their leases, and are marked",
        "scheduler": "the scheduler is frozen, and no other takes over",
        "version": "a user stops serving a version of an API that an operator polls",
        "runaway": "a client that makes a secret a minute makes five a second",
        "fight": "two clients keep setting one Deployment back",
        "hung": "an operator that polls every few seconds stops",
    }

    def __init__(self, seed, hours, rate, story):
        super().__init__(seed, hours, rate, story)
        self.steady_nodes = [f"pool-{self.word()}" for _ in range(6)]
        self.nodes = {name: self.rng.randrange(RENEWAL) for name in self.steady_nodes}
        self.operator, self.builder, self.deployer, self.scaler, self.rival = (
            self.account() for _ in range(5)
        )
        self.group = f"{self.word()}.example"
        self.agenda = {}  # what is still to happen, by the second

    def second(self, now):
        yield from super().second(now)
        for part in (self.renewals, self.scaling, self.builds, self.programs, self.trouble):
            part(now)
        for at, call, status, message in self.agenda.pop(now, ()):
            yield from self.request(at, call, self.latency(at, call), status, message)
        yield from self.controller_lines(now)

    def plan(self, at, call, status=0, message=""):
        self.agenda.setdefault(int(at), []).append((at, call, status, message))

    def renewals(self, now):
        lost = self.steady_nodes[:3] if self.during(now, "nodes") else ()
        for node, phase in self.nodes.items():
            if now % RENEWAL == phase and node not in lost:
                kubelet = f"system:node:{node}", "kubelet/v1.29.4"
                self.plan(now + 0.1, Call(*kubelet, "update", "leases", "kube-node-lease", node))
        # A leader is replaced in the upgrade, and the next waits until the lease has run out.
        is_handed_over = 0 <= now - self.upgrade < 17
        if now % 2 == 0 and not is_handed_over and not self.during(now, "scheduler"):
            scheduler = "system:kube-scheduler", "kube-scheduler/v1.29.4"
            self.plan(now, Call(*scheduler, "update", "leases", "kube-system", "kube-scheduler"))

    def scaling(self, now):
        """A node joins every few minutes. One that leaves is drained, or is taken back unasked."""
        if self.rng.random() < 1 / 200:
            node = f"spot-{self.word()}"
            self.nodes[node] = self.rng.randrange(RENEWAL)
            kubelet = f"system:node:{node}", "kubelet/v1.29.4"
            self.plan(now, Call(*kubelet, "create", "nodes", "", node))
            for number in range(40):
                read = Call(*kubelet, "get", "configmaps", f"team-{number % 12}", "settings")
                self.plan(now + 1 + number / 4, read)
        spare = sorted(set(self.nodes) - set(self.steady_nodes))
        if spare and self.rng.random() < len(spare) / 1_200:
            node = self.rng.choice(spare)
            del self.nodes[node]
            if self.rng.random() < 0.5:
                self.plan(now, Call(*self.scaler, "patch", "nodes", "", node))
            self.mark(node, now, pods=3)
            self.plan(now + 90, Call(*self.scaler, "delete", "nodes", "", node))

    def mark(self, node, now, pods):
        marker = controller("node-controller")
        self.plan(now + MARKED_AFTER, Call(*marker, "patch", "nodes", "", node))
        for number in range(pods):
            removal = Call(*marker, "delete", "pods", "team-3", f"{node}-{number}")
            self.plan(now + MARKED_AFTER + 20, removal)

    def builds(self, now):
        """Each has an account and a namespace of its own. One in ten has a bad manifest."""
        if self.rng.random() < 1 / 300:
            team = f"team-{self.rng.randrange(12)}"
            self.plan(now, Call(*self.deployer, "patch", "deployments", team, self.word()))
        if self.rng.random() >= self.rate / 60:
            return
        space = f"preview-{self.word()}"
        job = f"{ACCOUNT}ci:{self.word()}", KUBECTL
        is_bad, steps = self.rng.random() < 0.1, self.rng.randrange(4, 30)
        self.plan(now, Call(*job, "create", "namespaces", "", space))
        for step in range(steps):
            write = Call(*job, "create", "configmaps", space, f"part-{step}")
            failure = (422, "the ConfigMap is invalid") if is_bad and step > 3 else (0, "")
            self.plan(now + 1 + 3 * step, write, *failure)
        self.plan(now + 5 * steps, Call(*job, "delete", "namespaces", space, space))
        for number in range(3):
            removal = Call(
                *controller("namespace-controller"), "delete", "pods", space, f"p{number}"
            )
            self.plan(now + 5 * steps + 5, removal)

    def programs(self, now):
        poll = Call(*self.operator, "list", "backups", "team-1", "", "?limit=500", self.group)
        if now % 3 == 0 and not self.during(now, "hung"):
            self.plan(now + 0.2, poll, 404 if self.during(now, "version") else 0)
        if now % 60 == 5:
            self.plan(now, Call(*self.builder, "create", "secrets", "team-4"))
        if now % 20 == 7:
            self.plan(now, Call(*self.rival, "get", "deployments", "team-5", "api"))

    def trouble(self, now):
        if self.story == "nodes" and now == self.onset:
            for node in self.steady_nodes[:3]:
                self.mark(node, now, pods=4)
        if self.story == "version" and now in (self.onset - 1, self.end - 1):
            name, who = f"backups.{self.group}", int(now == self.end - 1)
            self.plan(now + 0.5, self.by_person(who, "patch", "customresourcedefinitions", name))
        if self.during(now, "runaway"):
            for number in range(5):
                self.plan(now + number / 5, Call(*self.builder, "create", "secrets", "team-4"))
        if self.during(now, "fight") and now % 2:
            for offset, who in enumerate((self.rival, self.deployer)):
                self.plan(now + offset / 2, Call(*who, "update", "deployments", "team-5", "api"))

    def controller_lines(self, now):
        if self.rng.random() < 1 / 30:
            conflict = f'Operation cannot be fulfilled on deployments.apps "{self.word()}"'
            yield self.manager_line(now, "I", f'"Error syncing deployment" err={conflict!r}')
        if now % 45 == 9:
            missing = "unable to get metrics for resource cpu: no metrics returned"
            yield self.manager_line(
                now, "E", f"failed to compute replicas for team-7/api: {missing}"
            )

    def manager_line(self, now, level, text):
        header = f"{level}{stamp(now, '%m%d %H:%M:%S.%f')}       1 controller.go:1]"
        return Line(now, "cp-a/kube-controller-manager.log", f"{header} {text}")


if __name__ == "__main__":
    long_day.main(BusyDay)
