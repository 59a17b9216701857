"""Reject lists whose inferred rank or score column would put the worst item first."""

from __future__ import annotations

from collections.abc import Callable

from receval.errors import InputError
from receval.inputs.input import Input

MIN_REVERSED_FRACTION = 0.95
# Parallel scores in random order all rise this often with a probability of at most 1/16.
MIN_RISING_SCORES = 4
# A small example of {item: score} or of pairs is often written in ascending order.
MIN_RISING_PAIR_LISTS = 20


def validate_rank_direction(
    predictions: Input, list_count: int, reversed_list_count: int, get_example: Callable[[], str]
) -> None:
    """Raise InputError if a rank column that the user did not name puts the lowest score first in nearly every list.

    `list_count` is the number of lists with at least two different scores.
    """
    if "rank" in predictions.configured_roles:
        return
    if not reversed_list_count or reversed_list_count < MIN_REVERSED_FRACTION * list_count:
        return
    rank = predictions.column_mapping["rank"][0]
    score = predictions.column_mapping["score"][0]
    raise InputError(
        f'{predictions.name}: in {reversed_list_count:,} of {max(list_count, reversed_list_count):,} lists, "{rank}" '
        f'puts the lowest "{score}" first ({get_example()}), '
        "as pandas' rank() does by default.\n"
        f'If a high score is good, set columns={{"score": "{score}"}}. If the ranks are right, as for a distance, '
        f'set columns={{"rank": "{rank}"}}.'
    )


def validate_score_direction(
    predictions: Input,
    list_count: int,
    rising_list_count: int,
    rising_score_count: int,
    get_example: Callable[[], str],
) -> None:
    """Raise InputError if sorting by a score column that the user did not name would reverse nearly every list.

    `list_count` is the number of lists with at least two different scores.
    """
    if "score" in predictions.configured_roles:
        return
    if rising_list_count < MIN_REVERSED_FRACTION * list_count or rising_score_count < MIN_RISING_SCORES:
        return
    if rising_list_count < MIN_RISING_PAIR_LISTS and predictions.has_item_score_pairs:
        return
    score = predictions.column_mapping["score"][0]
    raise InputError(
        f'{predictions.name}: in {rising_list_count:,} of {max(list_count, rising_list_count):,} lists, "{score}" '
        f"rises from the first item to the last ({get_example()}), as distances from a vector index do. "
        "Ordering by score would reverse those lists.\n"
        'If the lists are best first, set columns = { score = "" } beside the source\'s path or data. '
        f'If a high score is good, set columns = {{ score = "{score}" }} there.'
    )
