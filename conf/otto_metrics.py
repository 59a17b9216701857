"""A custom metric for otto.toml."""

import pandas as pd


def all_found(ranked: pd.Series, truth: pd.Series) -> pd.Series:
    """1 if the list holds every one of the session's true items."""
    shown, wanted = (pd.MultiIndex.from_frame(side.explode().dropna().reset_index()) for side in (ranked, truth))
    found = pd.Series(wanted.isin(shown), index=wanted.get_level_values(0))
    return found.groupby(level=0).all().reindex(truth.index, fill_value=True)
