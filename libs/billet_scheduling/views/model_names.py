"""The names of models in a reply, such as `gpu:a100`. Hardware with no label has none."""

from billet_scheduling.model.amounts import Amounts
from billet_scheduling.model.resource_models import ModelLabels, Models, known, model_name


def model_names(models: Models) -> list[str]:
    return [model_name(resource, model) for resource, model in known(models).items()]


def without_unlabelled(amounts: Amounts, labels: ModelLabels) -> Amounts:
    """Without the model that stands for hardware with no label."""
    unnamed = {model_name(resource, "") for resource in labels}
    return {name: amount for name, amount in amounts.items() if name not in unnamed}
