"""Simulated impression logs whose true rewards are known."""

import numpy as np
import pandas as pd

BIAS = np.array([1, 0.6, 0.45, 0.3])
# The click probability of each item, if it is examined.
APPEAL = np.array([0.05, 0.1, 0.2, 0.45])
BY_APPEAL = {"new": {"score": "appeal"}}
# The expected clicks per request with the best item first, and in random order.
BEST_REWARD = APPEAL[::-1] @ BIAS
UNIFORM_REWARD = APPEAL.mean() * BIAS.sum()


def simulate_impressions(seed, user_count, shuffled_fraction=0.0):
    """Return a log in which each user's requests share a click rate. Unshuffled requests show the worst item first."""
    random = np.random.default_rng(seed)
    users = np.repeat(np.arange(user_count), random.integers(1, 6, user_count))
    click_factors = random.choice([0.3, 1.7], user_count)[users, None]
    is_shuffled = random.random(len(users)) < shuffled_fraction
    default_order = np.tile(np.arange(4), (len(users), 1))
    items = np.where(is_shuffled[:, None], random.permuted(default_order, axis=1), default_order)
    columns = {
        "user": users.repeat(4),
        "request": np.arange(len(users)).repeat(4),
        "item": items,
        "position": default_order + 1,
        "click": (random.random(items.shape) < click_factors * APPEAL[items] * BIAS).astype(int),
        "appeal": APPEAL[items],
        "shuffled": is_shuffled.repeat(4),
        "propensity": shuffled_fraction / 4 + (1 - shuffled_fraction) * (items == default_order),
        "uniform": np.full(items.shape, 0.25),
    }
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


def simulate_fixed_order(appeal, bias, request_count):
    """Return a log that shows item n at position n + 1 in every request."""
    items = np.tile(np.arange(len(appeal)), request_count)
    click_probabilities = (np.array(appeal) * bias)[items]
    return pd.DataFrame(
        {
            "request": np.arange(request_count).repeat(len(appeal)),
            "item": items,
            "position": items + 1,
            "click": (np.random.default_rng(0).random(len(items)) < click_probabilities).astype(int),
            "appeal": np.array(appeal)[items],
        }
    )


def make_single_row_requests():
    """Return a log of 5,000 one-row requests, in which the policy `p` gains exactly 0.12 clicks per request."""
    rows = [
        (item, int(index % 10 < 10 * click_rate), propensity, probability, index % 3)
        for item, click_rate, propensity, probability in ((1, 0.1, 0.6, 0.2), (2, 0.2, 0.3, 0.3), (3, 0.4, 0.1, 0.5))
        for index in range(round(5000 * propensity))
    ]
    return pd.DataFrame(rows, columns=["item", "click", "propensity", "p", "device"])


def replace_last_value(log, column, value):
    """Return `log` with `value` in the last row of `column`."""
    changed = log.astype({column: float})
    changed.loc[changed.index[-1], column] = value
    return changed
