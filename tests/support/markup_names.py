"""A result whose names contain the markup of HTML, Markdown, Matplotlib and Rich."""

import receval
from tests.support.helpers import make_random_rows

MARKUP_NAME = "<script>alert(1)</script> $x$ [bold]|"


def evaluate_with_markup_names():
    """Return a result in which a model, an objective, a segment and the job are all called MARKUP_NAME."""
    predictions, truth = make_random_rows(1)
    return receval.evaluate(
        {MARKUP_NAME: predictions, "b": predictions.head(200)},
        truth.assign(type=MARKUP_NAME, country=MARKUP_NAME),
        ["ndcg@5"],
        weights={MARKUP_NAME: 1},
        segments={"by": ["country"], "small": 0},
        name=MARKUP_NAME,
    )
