"""The rule by which Proxmox VE balances, as a baseline. It is given each VM's mean usage.

From `load_balance` in pve-ha-manager 5.2.0's `Manager.pm`, with the method `bruteforce`. A host's
load is the mean of its shares of CPU and memory, and the imbalance is the loads' standard deviation
over their mean. While that is over the threshold, it makes the move that lowers it most, if that
lowers it by the margin. Later versions divide the imbalance by the root of one less than the number
of hosts, and so act more rarely still.
"""

from collections.abc import Callable

import numpy as np

THRESHOLD, MARGIN = 0.3, 0.1


def variants(
    capacity: np.ndarray, usage: np.ndarray, homes: np.ndarray, is_even: Callable
) -> dict[str, tuple[int, np.ndarray]]:
    """How many moves each makes, and where the VMs then are."""

    def is_within(now: np.ndarray) -> bool:
        loads = _loads(capacity, usage, now)
        return loads.std() / loads.mean() <= THRESHOLD

    return {
        "defaults": _balance(capacity, usage, homes, MARGIN, is_within),
        "no_margin": _balance(capacity, usage, homes, 0, is_within),
        "no_margin_until_as_even": _balance(capacity, usage, homes, 0, is_even),
    }


def used_on_hosts(capacity: np.ndarray, usage: np.ndarray, homes: np.ndarray) -> np.ndarray:
    return np.array([np.bincount(homes, column, len(capacity)) for column in usage.T]).T


def _loads(capacity: np.ndarray, usage: np.ndarray, homes: np.ndarray) -> np.ndarray:
    return (used_on_hosts(capacity, usage, homes) / capacity).mean(1)


def _balance(
    capacity: np.ndarray, usage: np.ndarray, homes: np.ndarray, margin: float, is_done: Callable
) -> tuple[int, np.ndarray]:
    homes, vms, moves = homes.copy(), np.arange(len(usage)), 0
    adds = (usage[:, None] / capacity).mean(2)  # By VM and host.
    while not is_done(homes):
        loads = _loads(capacity, usage, homes)
        source, freed = loads[homes][:, None], adds[vms, homes][:, None]
        total = loads.sum() - freed + adds
        squares = (
            (loads**2).sum() + (source - freed) ** 2 - source**2 + (loads + adds) ** 2 - loads**2
        )
        after = np.sqrt(np.maximum(len(loads) * squares / total**2 - 1, 0))
        after[vms, homes] = np.inf
        vm, to = np.unravel_index(after.argmin(), after.shape)
        if after[vm, to] >= (1 - margin) * loads.std() / loads.mean() - 1e-12:
            break
        homes[vm], moves = to, moves + 1
    return moves, homes
