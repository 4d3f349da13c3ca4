"""Whether a target has the labels that a workload asks for."""

from tests.simulation.models import by_model, model_label
from tests.simulation.nodes import may_use


def is_selected(books, entry, site):
    """By its own `selector` and `avoid`."""
    request, label = entry.request, model_label(books)
    for name, values in request.get("selector", {}).items():
        found = [site.label(name), *by_model(books, site)] if name == label else [site.label(name)]
        if not set(found) & set(values):
            return False
    return not any(site.label(name) in values for name, values in request.get("avoid", {}).items())


def suits_its_pods(entry, site):
    if site.groups:
        return all(
            any(may_use(site, g, one) for g in site.groups if g["nodes"] or g["can_add"])
            for one in entry.pods
        )
    selectors = (item for one in entry.pods for item in one["selector"].items())
    return all(site.label(name) in (None, *values) for name, values in selectors)
