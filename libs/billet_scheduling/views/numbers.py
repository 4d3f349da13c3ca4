"""From amounts to the plain numbers of a reply."""

from billet.queries import Figures, Number
from billet_scheduling.model.amounts import Amounts


def number(amount: int) -> Number:
    whole, thousandths = divmod(amount, 1000)
    return amount / 1000 if thousandths else whole


def figures(amounts: Amounts) -> Figures:
    return {resource: number(amount) for resource, amount in sorted(amounts.items())}
