"""Judging `adopt_listed`: what is listed becomes a workload, and goes when it is gone."""

from tests.simulation.amounts import exact
from tests.simulation.open_choices import Broken
from tests.simulation.records import PRESENT

_TERMS = {"queue": "default", "priority": 0, "preemptible": False, "resources": {}}


def adopt(books, event):
    name, site = event["workload"], books.sites[event["target"]]
    if not books.policy.get("adopt_listed") or name not in site.listed:
        raise Broken("adoption", f"{name} is adopted on {event['target']} for no reason")
    old = books.entries.get(name)
    if old and event["target"] in old.leaving:
        raise Broken("adoption", f"{name} is adopted on {event['target']}, which it is leaving")
    entry = books.enter(name, _TERMS)
    entry.from_report, entry.reported = True, exact(site.details(name).get("resources"))
    entry.resized = entry.reported
    entry.ask(_TERMS)
    entry.size = books.default_size | entry.reported


def follow_requests(books):
    for entry in books.entries.values():
        site = books.sites.get(entry.target) if entry.from_report else None
        if site and entry.phase in PRESENT and entry.name in site.listed:
            entry.ask(_TERMS | site.details(entry.name).get("request", {}))


def judge_gone(entry, event):
    if event["phase"] == "lost" and entry.from_report:
        raise Broken("adoption", f"{entry.name} is lost, and nobody requested it")
    if event.get("reason") == "gone" and not entry.from_report:
        raise Broken("adoption", f"{entry.name} is released as gone, and was requested")


def judge_adopted(books):
    for name, site in books.sites.items() if books.policy.get("adopt_listed") else ():
        for guest in site.listed - set(site.report["finished"]) if books.is_fresh(site) else ():
            entry = books.entries.get(guest)
            if not entry or (entry.phase == "released" and name not in entry.leaving):
                raise Broken("adoption", f"{name} lists {guest}, which is not adopted")
