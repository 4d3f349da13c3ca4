"""A message as it stands in a file: a report names its `target`, and may leave out its time."""

from datetime import datetime
from typing import Any, get_args

import msgspec

from billet import messages, subjects
from billet.errors import invalid, quoted

Document = dict[str, Any]

_SUBJECTS = {
    kind.__struct_config__.tag: subject
    for kinds, subject in (
        (messages.ConfigMessage, subjects.config),
        (messages.WorkloadMessage, subjects.workload),
        (messages.ProvisioningMessage, subjects.provisioning),
    )
    for kind in get_args(kinds)
}
_REPORT = "capacity.reported"


def on_the_wire(document: Document, pool: str, now: datetime) -> tuple[str, bytes]:
    """Its subject and its bytes. Raises `Rejected` if it has neither; its fields are unchecked."""
    kind, body = str(document.get("type")), dict(document)
    if kind == _REPORT:
        if not isinstance(target := body.pop("target", None), str):
            raise invalid("a report must say whose it is; give its `target`")
        subject = subjects.report(pool, target)
        body["observed_at"] = body.get("observed_at") or now
    elif kind in _SUBJECTS:
        subject = _SUBJECTS[kind](pool)
    else:
        cause = f"the `type` {quoted(kind)} is unknown" if "type" in body else "it has no `type`"
        raise invalid(f"{cause}; use one of {', '.join((*_SUBJECTS, _REPORT))}")
    try:
        return subject, msgspec.json.encode(body)
    except RecursionError:
        raise invalid("the message is nested too deeply; send its type's fields") from None
    except UnicodeError:
        raise invalid("the message holds half of a surrogate pair; remove that escape") from None


def stream_of(document: Document) -> str:
    kind = str(document.get("type"))
    if kind == _REPORT:
        return subjects.REPORTS_STREAM
    is_fact = _SUBJECTS.get(kind) is subjects.provisioning
    return subjects.PROVISIONING_STREAM if is_fact else subjects.INTENTS_STREAM
