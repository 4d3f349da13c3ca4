"""What the HTTP API replied and streamed must be what Billet published.

That a request which got a yes is not lost is checked at rest, like any other that was answered.
"""

from math import inf

from tests.soak.checks.books import PRESENT
from tests.soak.checks.promises import WRONG_REPLY

_REFUSALS = {
    "capacity.reported": {(409, "outdated"), (400, "clock_skew")},
    "workload.deleted": {(409, "outdated")},  # A resend of it came after the ID's next request.
    "workload.move_requested": {(409, "no_room"), (409, "not_movable")},
}


def judge_replies(record):
    for sent in record.sent_messages.values():
        if sent.reply and (fault := _fault_of(sent, record)):
            yield WRONG_REPLY, f"{fault}: {sent.reply} to {str(sent.body)[:200]}"


def judge_stream(record):
    streamed = record.streamed
    newest = max((state["seq"] for state in record.states.values()), default=0)
    if not streamed.spans or streamed.spans[-1][1] < newest:
        yield WRONG_REPLY, f"the stream of events has not reached {newest}: {streamed.spans[-1:]}"
    for seq, event in record.events.items():
        is_owed = any(after < seq <= until for after, until in streamed.spans)
        if is_owed and streamed.events.get(seq) != event and not _was_wiped_unread(record, seq):
            yield WRONG_REPLY, f"the stream has {streamed.events.get(seq)} for {event}"


def _was_wiped_unread(record, seq):
    """The API may be cut off from NATS from before this event until a wipe has taken it."""
    following = min((at for at in record.streamed.events if at >= seq), default=inf)
    return any(seq <= gap.after_seq < following for gap in record.gaps)


def _fault_of(sent, record):
    (status, body), kind = sent.reply, sent.body["type"]
    if status >= 400:
        is_expected = (status, body.get("reason")) in _REFUSALS.get(kind, ())
        return None if is_expected else "it should not have been refused"
    # A request that is answered with `queued` gets the workload's next event as its reply.
    is_later_state = kind == "workload.requested" and body["workload"] == sent.body["workload"]
    if body.get("ref") != sent.ref and not is_later_state:
        return "it answers another message"
    if kind == "workload.requested" and (status == 200) != (body["phase"] in PRESENT):
        return "the status does not go with the phase"
    may_be_wiped = any(gap.after_seq < body["seq"] for gap in record.gaps[sent.gaps :])
    if record.events.get(body["seq"], body if may_be_wiped else None) != body:
        return "no such event was published"
    return None
