"""Reads the form that asks how many more fit."""

import re
from collections.abc import Mapping

from billet import limits
from billet.errors import Rejected, invalid, quoted
from billet.messages import LabelMatch, PodSet
from billet.quantities import parse_quantity
from billet.queries import FillRequest

POD_FIELDS = ("pods", "node_selector", "node_tolerations")

_RESOURCE = "r."


def sizes_in(form: Mapping[str, str]) -> dict[str, str]:
    """The resources that were filled in, as typed."""
    return {
        name.removeprefix(_RESOURCE): value.strip()
        for name, value in form.items()
        if name.startswith(_RESOURCE) and value.strip()
    }


def request_in(form: Mapping[str, str]) -> FillRequest:
    """Raises `Rejected`, naming the field at fault."""
    sizes = sizes_in(form)
    for resource, quantity in sizes.items():
        try:
            parse_quantity(quantity)
        except Rejected as error:
            raise invalid(f"{resource}: {error}") from None
    pods = _pods_in(form, sizes)
    return FillRequest(
        resources={} if pods else dict(sizes),
        pods=pods,
        selector=_selector("labels", form.get("selector", "")),
        tolerations=_items(form.get("tolerations", "")),
        queue=form.get("queue", "").strip() or None,
        preemptible=bool(form.get("preemptible")),
    )


def _pods_in(form: Mapping[str, str], sizes: dict[str, str]) -> list[PodSet]:
    selector = _selector("node labels", form.get("node_selector", ""))
    tolerations = _items(form.get("node_tolerations", ""))
    if not (count := form.get("pods", "").strip()):
        if selector or tolerations:
            raise invalid("pods: node labels and tolerations are about pods; give their number")
        return []
    if not re.fullmatch("[0-9]{1,9}", count) or not 1 <= int(count) <= limits.PODS:
        raise invalid(f"pods: {quoted(count)} is not a whole number from 1 to {limits.PODS:,}")
    return [
        PodSet(count=int(count), resources=dict(sizes), selector=selector, tolerations=tolerations)
    ]


def _selector(field: str, text: str) -> LabelMatch:
    selector: dict[str, list[str]] = {}
    for pair in _items(text):
        label, equals, value = pair.partition("=")
        if not (label and equals):
            raise invalid(f"{field}: {quoted(pair)} is not label=value; write it like zone=a")
        selector.setdefault(label.strip(), []).append(value.strip())
    return dict(selector)


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]
