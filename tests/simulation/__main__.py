"""Play seeded worlds against the rules, and judge every decision.

python -m tests.simulation --seeds 100000 --jobs 2
python -m tests.simulation --first 4711 --seeds 1 --story
"""

import argparse
import sys
import time
import zlib
from collections import Counter
from contextlib import ExitStack
from functools import partial
from multiprocessing import Pool

from tests.simulation import estimated_starts
from tests.simulation.judged import STEPS, Judged
from tests.simulation.true_durations import play_true_durations
from tests.support.sandbox import START_US

_PROGRESS_EVERY = 1000
_TRUE_DURATIONS_EVERY = 5
_ENVELOPE = ("type", "pool", "time", "seq", "phase", "attempt", "metadata", "shard")


def print_story(now, message, events):
    for mark, item in [(">", message)] * bool(message) + [(" ", event) for event in events]:
        fields = {k: v for k, v in item.items() if k not in _ENVELOPE and (v or v is False)}
        print(f"{(now - START_US) / 1e6:8.3f} {mark} {item['type']} {fields}")


def run(seed, steps, log):
    """The seed, any fault, what was judged, what was left open, and a digest of the events."""
    billet, fault = Judged(log), None
    try:
        billet.play(seed, steps)
        if seed % _TRUE_DURATIONS_EVERY == 0:
            billet.checker.tally["planned starts kept"] += play_true_durations(seed)
            billet.checker.tally.update(estimated_starts.judge(seed))
    except Exception as error:
        if log:
            raise
        fault = f"{type(error).__name__}: {error}"
    tallies = billet.checker.tally, billet.checker.books.open.needed
    return seed, fault, *tallies, zlib.crc32(repr(billet.events).encode())


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=1000, help="how many worlds to play")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes to use")
    parser.add_argument("--steps", type=int, default=STEPS, help="how long each world's story is")
    parser.add_argument("--story", action="store_true", help="print every message and event")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.seeds)
    play = partial(run, steps=options.steps, log=print_story if options.story else None)
    faults, digest, started = 0, 0, time.monotonic()
    judged, excused = Counter(), Counter()
    with ExitStack() as stack:
        each = map if options.jobs == 1 else stack.enter_context(Pool(options.jobs)).imap
        for seed, fault, tally, needed, checksum in each(play, seeds):
            judged, excused, digest = judged + tally, excused + needed, digest ^ checksum
            if fault:
                faults += 1
                print(f"seed {seed}: {fault}", flush=True)
            if (seed + 1 - seeds.start) % _PROGRESS_EVERY == 0:
                elapsed_s = time.monotonic() - started
                print(f"through seed {seed}: {faults} faults, {elapsed_s:.0f} s", flush=True)
    for title, counts in (("judged:", judged), ("passed by an open choice:", excused)):
        print(title, ", ".join(f"{count} {kind}" for kind, count in sorted(counts.items())))
    print(f"{len(seeds)} seeds from {seeds.start}: {faults} faults; digest {digest:08x}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
