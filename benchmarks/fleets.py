"""The nodes and pods that the benchmarks place: read from a trace, or generated."""

import csv
import random
from pathlib import Path
from typing import NamedTuple

Size = tuple[int, int, int]
"""Millicores, MiB and thousandths of a GPU."""
Sizes = dict[str, Size]
RESOURCES = ("cpu", "memory", "gpu")


class Trace(NamedTuple):
    nodes: Sizes
    pods: Sizes
    models: dict[str, tuple[str, ...]] = {}
    """The model of each node's GPUs, and those that each pod accepts, if it names any."""

    def times(self, copies: int) -> "Trace":
        """Every node and pod `copies` times, each beside its original."""
        return Trace(
            *(
                {f"{n}-{k}": size for n, size in sizes.items() for k in range(copies)}
                for sizes in (self.nodes, self.pods)
            )
        )

    def first(self, count: int) -> "Trace":
        return Trace(self.nodes, dict(list(self.pods.items())[:count]))


def read(nodes: Path, pods: Path) -> Trace:
    """CSV files with the columns of Alibaba's cluster-trace-gpu-v2023."""

    models = {}

    def sizes(path, name, gpu):
        with path.open(newline="", encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))
        for row in rows:
            if named := row.get("model") or row.get("gpu_spec"):
                models[row[name]] = tuple(sorted(set(named.split("|"))))
        return {r[name]: (int(r["cpu_milli"]), int(r["memory_mib"]), gpu(r)) for r in rows}

    return Trace(
        sizes(nodes, "sn", lambda row: int(row["gpu"]) * 1000),
        sizes(pods, "name", lambda row: int(row["num_gpu"]) * int(row["gpu_milli"])),
        models,
    )


def generate(nodes: int = 1500, pods: int = 8000) -> Trace:
    """A mixed fleet, and pods of about a hundred shapes that ask for most of its GPUs."""
    chance = random.Random(0)
    machines = [(32, 128, 0), (64, 256, 2), (64, 512, 4), (96, 384, 8), (128, 1024, 8)]
    shapes = [
        (cores * 1000, cores * chance.choice((2, 4, 6)) * 1024, gpu)
        for gpu in (0, 250, 500, 1000, 1000, 1000, 2000)
        for cores in range(1, 16)
    ]
    return Trace(
        {
            f"node-{n}": (cores * 1000, gib * 1024, gpus * 1000)
            for n, (cores, gib, gpus) in enumerate(chance.choices(machines, k=nodes))
        },
        {f"pod-{n}": shape for n, shape in enumerate(chance.choices(shapes, k=pods))},
    )


def quantities(size: Size) -> dict[str, str]:
    return {"cpu": f"{size[0]}m", "memory": f"{size[1]}Mi", "gpu": f"{size[2]}m"}
