"""Each device that a placement or a move names must have the workload's share free."""

from tests.soak.amounts import on_devices
from tests.soak.checks.promises import OVERBOOKED_DEVICE
from tests.soak.checks.room import is_known


def judge(step):
    count, share = on_devices(step.entry.order.requested.gpu)
    target = step.given_target
    # No event names the devices that are held for a probe or a nominee.
    if not count or step.is_probe or not is_known(step, target):
        return
    step.count("devices given")
    names = step.event.get("devices", {}).get("gpu", [])
    free = _free_shares(step.books, target, without=step.entry)
    if len(set(names)) != count or any(free.get(name, 0) < share for name in names):
        yield OVERBOOKED_DEVICE, f"it needs {share} of {count}, and these are free: {free}"


def _free_shares(books, target, without):
    in_use = books.reports[target].get("devices", {}).get("gpu", {})
    free, listed = {name: 1 - share for name, share in in_use.items()}, books.listed_on(target)
    for workload, entry in books.entries.items():
        if entry is not without and entry.is_on(target) and workload not in listed:
            for name in free.keys() & entry.devices.get(target, ()):
                free[name] -= on_devices(entry.order.requested.gpu)[1]
    return free
