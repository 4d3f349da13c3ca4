"""All that the dispatcher knows of `batch/v1` Jobs: their fields, their copies, their status. Pure.

Another kind, such as JobSet, needs a class with the same members.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, ClassVar, NamedTuple

from msgspec import Struct

from billet_services.agents.kubernetes.objects import Metadata

Json = dict[str, Any]

_BUILT_IN_MANAGER = "kubernetes.io/job-controller"
_GENERATED_LABELS = {
    f"{prefix}{name}"
    for prefix in ("", "batch.kubernetes.io/")
    for name in ("controller-uid", "job-name")
}
# The member must not delete a finished copy before its status is on the hub.
_NOT_COPIED = {"managedBy", "ttlSecondsAfterFinished"}
_PRECEDED_BY = {"Complete": "SuccessCriteriaMet", "Failed": "FailureTarget"}


class Pods(NamedTuple):
    """Pods of one template that run at the same time."""

    number: int
    spec: Json


class Ending(NamedTuple):
    condition: str
    """`Complete` or `Failed`."""
    reason: str
    message: str
    time: str


class PodMarks(NamedTuple):
    """What to set on each pod. None removes a key."""

    labels: Mapping[str, str | None]
    annotations: Mapping[str, str | None]
    node_selector: Mapping[str, str | None]


class Job(Struct, frozen=True):
    API_VERSION: ClassVar[str] = "batch/v1"
    KIND: ClassVar[str] = "Job"
    ALL: ClassVar[str] = "/apis/batch/v1/jobs"

    metadata: Metadata
    spec: Json = {}
    status: Json = {}

    @staticmethod
    def path_in(namespace: str) -> str:
        return f"/apis/batch/v1/namespaces/{namespace}/jobs"

    @property
    def path(self) -> str:
        return f"{self.path_in(self.metadata.namespace)}/{self.metadata.name}"

    @property
    def manager(self) -> str | None:
        """None if the cluster's own controller runs it."""
        manager: str | None = self.spec.get("managedBy")
        return None if manager == _BUILT_IN_MANAGER else manager

    @property
    def is_suspended(self) -> bool:
        return bool(self.spec.get("suspend"))

    @property
    def is_at_rest(self) -> bool:
        """Its controller has seen that it is suspended, and so makes no more pods."""
        return self.is_suspended and bool(self._condition("Suspended"))

    @property
    def ending(self) -> Ending | None:
        for kind in _PRECEDED_BY:
            if found := self._condition(kind):
                said = (found.get(key) or "" for key in ("reason", "message", "lastTransitionTime"))
                return Ending(kind, *said)
        return None

    @property
    def has_succeeded_in_part(self) -> bool:
        return bool(self.status.get("succeeded"))

    @property
    def deadline_s(self) -> int | None:
        return self.spec.get("activeDeadlineSeconds")

    @property
    def pods(self) -> list[Pods]:
        parallelism, completions = self.spec.get("parallelism", 1), self.spec.get("completions")
        # A Job of no completions still has to start, in order to complete.
        number = min(parallelism, completions or parallelism)
        return [Pods(number, self.spec["template"]["spec"])] if number else []

    def copy(
        self, name: str, labels: Mapping[str, str], annotations: Mapping[str, str], pods: PodMarks
    ) -> Json:
        """The manifest of a suspended Job like this one, for the member's own controller."""
        spec = _without(self.spec, _NOT_COPIED)
        if not spec.get("manualSelector"):
            # The member's API server makes these anew, from the copy's UID.
            unlabelled = {"metadata": {"labels": dict.fromkeys(_GENERATED_LABELS)}}
            spec = _merged(spec, {"selector": None, "template": unlabelled})
            labels = _without(labels, _GENERATED_LABELS)
        return {
            "apiVersion": self.API_VERSION,
            "kind": self.KIND,
            "metadata": {"name": name, "labels": labels, "annotations": annotations},
            "spec": _merged(spec, {"suspend": True, "template": _template(pods)}),
        }

    # The methods below give merge patches, of the Job or of its status.

    @staticmethod
    def suspending() -> Json:
        return {"spec": {"suspend": True}}

    @staticmethod
    def resuming(pods: PodMarks | None = None) -> Json:
        return {"spec": {"suspend": False} | ({"template": _template(pods)} if pods else {})}

    def status_before_marking(self) -> Json | None:
        """The API server lets a template change only while the Job has no start time."""
        return {"startTime": None} if "startTime" in self.status else None

    def status_following(self, copy: "Job | None", now: datetime) -> Json | None:
        """The status of a hub's Job whose copy is this one, or None if it has that already.

        The API server lets no counter fall, no start time change, and no Job that has begun to end
        run again. A copy may be evicted at any time before its end, and the next starts from
        nothing. So counters keep their highest value, and conditions are copied only at the end.
        """
        if self.ending:
            return None
        time = now.strftime("%Y-%m-%dT%H:%M:%SZ")
        theirs, ending = (copy.status, copy.ending) if copy else ({}, None)
        status: Json = {
            key: None if ending else theirs.get(key) for key in ("active", "ready", "terminating")
        }
        for key in ("succeeded", "failed"):
            status[key] = max(self.status.get(key, 0), theirs.get(key, 0))
        if copy:
            # The hub's Job may have shrunk since it was copied, and then lacks the higher indexes.
            indexes = theirs if copy.spec.get("completions") == self.spec.get("completions") else {}
            status |= {key: indexes.get(key) for key in ("completedIndexes", "failedIndexes")}
            status["startTime"] = self.status.get("startTime") or theirs.get("startTime") or time
        if ending and ending.condition == "Complete":
            # The clocks of two members may differ.
            status["completionTime"] = max(theirs.get("completionTime", time), status["startTime"])
        status["conditions"] = self._conditions(ending, time, is_waiting=copy is None)
        changes = {k: v for k, v in status.items() if (v or None) != (self.status.get(k) or None)}
        return changes or None

    def status_of_failure(self, reason: str, message: str, now: datetime) -> Json | None:
        """The status of a Job that fails while nothing of it runs."""
        failure = {"type": "Failed", "status": "True", "reason": reason, "message": message}
        return self.status_following(Job(self.metadata, status={"conditions": [failure]}), now)

    def _conditions(self, ending: Ending | None, time: str, *, is_waiting: bool) -> list[Json]:
        def condition(kind: str, reason: str, message: str, at: str, status: str = "True") -> Json:
            fields = {"type": kind, "status": status, "reason": reason, "message": message}
            return fields | {"lastProbeTime": at, "lastTransitionTime": at}

        conditions = {each["type"]: each for each in self.status.get("conditions", ())}
        # Without this condition, `kubectl get jobs` shows a Job that waits as Running.
        if is_waiting and not self._condition("Suspended"):
            conditions["Suspended"] = condition("Suspended", "NotPlaced", "It has no place", time)
        elif not is_waiting and self._condition("Suspended"):
            conditions["Suspended"] = condition("Suspended", "Placed", "It runs", time, "False")
        if ending:
            last, reason, message, ended_at = ending
            for kind in (_PRECEDED_BY[last], last):
                conditions[kind] = condition(kind, reason, message, ended_at or time)
        return list(conditions.values())

    def _condition(self, kind: str) -> Json | None:
        conditions: list[Json] = self.status.get("conditions") or []
        return next((c for c in conditions if c["type"] == kind and c["status"] == "True"), None)


def _template(pods: PodMarks) -> Json:
    metadata = {"labels": dict(pods.labels), "annotations": dict(pods.annotations)}
    return {"metadata": metadata, "spec": {"nodeSelector": dict(pods.node_selector)}}


def _without(fields: Mapping[str, Any], keys: Iterable[str]) -> Json:
    return _merged(fields, dict.fromkeys(keys))


def _merged(fields: Mapping[str, Any], patch: Json) -> Json:
    """The fields after a JSON merge patch."""
    result = dict(fields)
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict):
            result[key] = _merged(result.get(key) or {}, value)
        else:
            result[key] = value
    return result
