"""Follows a pool's messages and events, and judges each decision as it is made."""

from collections import Counter
from math import inf

from billet.quantities import parse_quantity
from tests.simulation.arithmetic import Plan, available, bases, is_barred, is_large_enough, limits
from tests.simulation.books import SECOND, Books, Broken
from tests.simulation.evictions import judge_eviction, judge_seat, judge_terms


class Checker:
    def __init__(self):
        self.books = Books()
        self.tally = Counter()
        """The decisions judged, by kind."""
        self._seq = 0

    def hear(self, now, message, events, *, is_round):
        """One transaction: the message that it took, if any, and the events that it sent."""
        books = self.books
        books.now = now
        if is_round:
            books.learn()
            books.track_gangs()
        if message and not any(event["type"] == "input.rejected" for event in events):
            books.take_message(message)
        for event in events:
            if event["seq"] <= self._seq:
                raise Broken("seq", f"{event} is out of order")
            self._seq = event["seq"]
        pending = [event for event in events if "phase" in event]
        while pending:
            count = self._judge_next(pending, message, is_round)
            for event in pending[:count]:
                books.take_event(event, message, is_round=is_round)
            del pending[:count]
            if is_round:
                books.track_gangs()
        if events and events[-1]["type"] == "capacity.updated":
            self._judge_figures(events[-1])

    def _judge_next(self, events, message, is_round):
        """Judge the decision that these events begin with, and say how many of them it has."""
        books, event = self.books, events[0]
        if not self._is_decision(event):
            return 1
        entry = books.entries[event["workload"]]
        if books.paused and not entry.to:
            raise Broken("paused", f"{event['type']} for {entry.name}")
        if event["type"] == "workload.evicting":
            evictions = self._evictions(events)
            self.tally["+".join(sorted({eviction["reason"] for eviction in evictions}))] += 1
            rest = events[len(evictions) :]
            seats = self._together(rest, "workload.nominated") if event["for_workload"] else []
            judge_eviction(books, evictions, seats)
            for seat in seats:
                books.entries[seat["workload"]].is_starving = False
            return len(evictions) + len(seats)
        if event["type"] == "workload.nominated":
            self.tally["starving"] += 1
            self._judge_starving(entry, event["target"])
            return 1
        self.tally[event["phase"]] += 1
        if event["target"] in entry.held and entry.phase in ("probing", "evicting"):
            self._judge_late_step(entry, event["target"])
            return 1
        if not is_round:
            raise Broken("overbooked", f"{entry.name} was placed by a fact")
        seats = self._together(events, event["type"])
        self._judge_placements(seats)
        return len(seats)

    def _judge_late_step(self, entry, target):
        """A probe's yes, or a move's stop. Its group and its gang have counted it all along."""
        books = self.books
        nominees = [other for other in books.entries.values() if other.phase == "nominated"]
        plan, is_probe = Plan(books, without=[entry, *nominees]), entry.phase == "probing"
        is_there = not is_probe and entry.name in books.sites[target].listed
        if not is_there and not plan.has_room(entry, target):
            raise Broken("overbooked", f"{entry.name} is placed on {target}, which has shrunk")
        cause = plan.rule_out(entry, target, probes=is_probe)
        if cause not in (None, "max_per_domain", "together_by"):
            raise Broken("ineligible", f"{entry.name} is placed on {target} after all: {cause}")
        if entry.request.get("gates") or (is_probe and is_barred(books, entry)):
            raise Broken("ineligible", f"{entry.name} is gated, or has no queue")

    def _is_decision(self, event):
        entry = self.books.entries.get(event["workload"])
        if event["type"] == "workload.placed":
            return event["attempt"] != entry.attempt
        is_choice = event["type"] in ("workload.evicting", "workload.nominated", "workload.probing")
        return is_choice and event["phase"] != entry.phase

    def _evictions(self, events):
        def purpose(event):
            own = self.books.entries[event["workload"]]
            whose = {"drain": own.name, "stale_gang": own.gang}.get(event.get("reason"))
            return event["type"], event.get("for_workload") or (event.get("reason"), whose)

        others = (n for n, event in enumerate(events) if purpose(event) != purpose(events[0]))
        return events[: next(others, len(events))]

    def _together(self, events, kind):
        """The leading events of this kind that must be one decision."""
        books = self.books
        if not events or events[0]["type"] != kind:
            return []
        first = books.entries[events[0]["workload"]]
        count = books.missing(first.gang) if first.gang else 0
        if not count:
            return events[:1]
        if first.phase == "nominated":
            count = max(count, sum(m.phase == "nominated" for m in books.members(first.gang)))
        mates = [e for e in events[:count] if books.entries[e["workload"]].gang == first.gang]
        if [event["type"] for event in mates] != [kind] * count:
            raise Broken("gang_in_part", f"{first.name} needs {count} places at once")
        self.tally["gang"] += 1
        return mates

    def _judge_placements(self, events):
        books = self.books
        seats = {books.entries[event["workload"]]: event["target"] for event in events}
        first, target = next(iter(seats.items()))
        without = list(seats)
        if all(entry.phase == "nominated" and entry.target == to for entry, to in seats.items()):
            turn = min(entry.nomination for entry in seats)
            nominees = (entry for entry in books.entries.values() if entry.phase == "nominated")
            without += [entry for entry in nominees if entry.nomination > turn]
        plan = Plan(books, without=without)
        # A probe that answers `reserved` late places its workload out of turn, skipped or not.
        is_offer = events[0]["phase"] == "placed" and target in first.probed
        if (
            books.sites[target].config["probe"] != (events[0]["phase"] == "probing")
            and not is_offer
        ):
            raise Broken("ineligible", f"{first.name}: only probe targets are asked, and always")
        if first.phase == "waiting" and not first.gang and not is_offer:
            self._judge_choice(plan, first, events[0])
        for entry, name in seats.items():
            if is_barred(books, entry):
                raise Broken("ineligible", f"{entry.name} is gated, or has no queue")
            judge_seat(plan, entry, name, probes=True, skips=not is_offer)
        if events[0]["phase"] == "probing":
            first.probed.add(target)

    def _judge_choice(self, plan, entry, event):
        """A lone workload is served in its turn, and gets the best target."""
        books, target, needs = self.books, event["target"], self.books.needs_of(entry)
        for other in books.entries.values():
            is_ahead = (-other.priority, other.arrival) < (-entry.priority, entry.arrival)
            is_peer = not books.queues or other.queue == entry.queue
            is_in_line = other.phase == "waiting" and not other.gang and is_ahead and is_peer
            # The timer that ends a skip may be up to 2 s late.
            is_due = any(0 <= books.now - until < 2 * SECOND for until in other.skips.values())
            is_ready = is_in_line and not is_due and not is_barred(books, other)
            if is_ready and plan.can_seat([other], probes=True):
                raise Broken("out_of_turn", f"{entry.name} went before {other.name}")
        options = plan.options(entry, probes=True)
        if target not in options:
            return
        now_free = {name: available(books, name, "current") for name in options}
        snug = [n for n in options if all(now_free[n][r] >= amount for r, amount in needs.items())]
        snug = [name for name in snug if is_large_enough(books, entry, name, "current")]
        if event["phase"] == "placed" and event["needs_scale_up"] == (target in snug):
            raise Broken("ranking", f"needs_scale_up is wrong for {entry.name}")
        basis = bases(books)[0 if snug else -1]
        ranks = {
            n: self._rank(plan, entry, n, basis) for n in (snug if basis == "current" else options)
        }
        if ranks.get(target) != min(ranks.values()):
            raise Broken("ranking", f"{entry.name} went to {target}, of {ranks}")

    def _rank(self, plan, entry, name, basis):
        books, request, policy = self.books, entry.request, self.books.policy
        site, group = books.sites[name], request.get("group")
        rank = [-sum(site.label(k) in values for k, values in request.get("prefer", {}).items())]
        if request.get("spread_by"):
            rank.append(plan.crowd(entry, name))
        if policy["prefer_fewer_guests"]:
            here = [other for other in books.entries.values() if name in other.held]
            flock = sum(other.request.get("group") == group for other in here)
            rank.append(flock if group else len(site.listed | {other.name for other in here}))
        free, limit = available(books, name, basis), limits(books, site, basis)
        sign, needs = (-1 if policy["strategy"] == "pack" else 1), books.needs_of(entry)
        is_unchecked = any(inf in limits(books, s, basis).values() for s in books.sites.values())
        rank_by = policy.get("rank_by", [])
        while sign > 0 and needs and rank_by and rank_by[0] not in needs:
            rank_by = rank_by[1:]
        if policy["strategy"] == "balance" or (rank_by and is_unchecked):
            return rank
        if rank_by:
            return [*rank, *(-sign * free[resource] for resource in rank_by), name]
        loads = [(limit[r] - free[r] + needs[r]) / limit[r] for r in needs if limit[r] != inf]
        return [*rank, round(sign * sum(loads) / max(1, len(loads)), 9), name]

    def _judge_starving(self, entry, target):
        books = self.books
        others = [e for e in books.entries.values() if e.phase == "nominated" and e.is_starving]
        if "starvation_after" not in books.policy or others or is_barred(books, entry):
            raise Broken("overbooked", f"{entry.name} is nominated with no victim")
        if entry.gang and books.missing(entry.gang) > 1:
            raise Broken("gang_in_part", f"{entry.name} is nominated alone")
        if not is_large_enough(books, entry, target, bases(books)[-1]):
            raise Broken("overbooked", f"{target} could never hold {entry.name}")
        judge_terms(Plan(books), entry, target)
        entry.is_starving = True

    def _judge_figures(self, event):
        free = available(self.books, event["target"], "current")
        for resource, amount in free.items():
            told = event["available"].get(resource, "0")
            told = -parse_quantity(told[1:]) if told.startswith("-") else parse_quantity(told)
            if told != (0 if amount == inf else amount):
                raise Broken("figures", f"{event['available']} on {event['target']} is not {free}")
