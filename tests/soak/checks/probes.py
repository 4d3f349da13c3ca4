"""A probed target gets a workload only after its yes, and hears when a probe is over."""

from tests.soak.checks.promises import UNPROBED


def judge(step):
    entry, event, probed = step.entry, step.event, step.books.probed
    if step.is_probe and (event["target"] != probed or entry.order.gang):
        yield UNPROBED, "nothing should have been asked"
    if probed and (step.is_nomination or step.is_eviction):
        if probed == (event["target"] if step.is_nomination else event["to"]):
            yield UNPROBED, "evictions and moves do not probe, so they cannot go there"
    elif step.is_placement and event["target"] == probed and entry.is_sure:
        step.count("probes granted")
        if not entry.probes.get(probed):
            yield UNPROBED, "the target has not said yes"
    is_over = event["phase"] == "released" or event["attempt"] != entry.attempt
    if is_over and probed in entry.probes and event["target"] != probed:
        step.count("probes cancelled")
        if not step.is_followed_by("probe.cancelled", event["workload"]):
            yield UNPROBED, f"the probe of {probed} was not cancelled"
