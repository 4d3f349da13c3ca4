"""Judging `wait_timeout`: a workload that has had no place in time is released, and no other is."""

from tests.simulation.amounts import SECOND
from tests.simulation.open_choices import Broken

PLACELESS = ("waiting", "probing", "nominated")


def take_timeout(books, entry, request, before):
    timeout = request.get("wait_timeout")
    if timeout != before.get("wait_timeout"):
        entry.expires_at = None if timeout is None else books.now + timeout * SECOND


def note_waiting(entry, event, said):
    if event["phase"] != "waiting":
        return
    if event["reason"] != "queued" or event["message"].startswith("refused"):
        entry.last_reason = event["reason"]
    if entry.phase not in PLACELESS and said != "workload.refused":
        entry.expires_at = None


def _is_due(books, entry):
    is_waiting = entry.phase in PLACELESS and entry.expires_at is not None
    return is_waiting and books.now >= entry.expires_at


def judge_expired(books, entry, event):
    if not _is_due(books, entry):
        raise Broken("expiry", f"{entry.name} is released as expired, and its time is not up")
    # Only a workload that is waiting is sure to have had its timeout when it was told the reason.
    told = event.get("wait_reason")
    if told != entry.last_reason and not (told == "queued" and entry.phase != "waiting"):
        raise Broken("expiry", f"{entry.name} last waited for {entry.last_reason}, not {told}")


def judge_none_is_due(books):
    for entry in books.entries.values():
        if _is_due(books, entry):
            raise Broken("expiry", f"{entry.name} is still {entry.phase} after its wait_timeout")
