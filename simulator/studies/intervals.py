"""Means and paired differences over replications, with Student's t intervals."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

LEVEL = 0.95


def observations(runs: "pd.DataFrame", keys: list[str], measures: list[str]) -> "pd.DataFrame":
    """One row for each set of keys and replication: a run is one observation, whatever its rows."""
    by = [*keys, "replication"]
    table = runs[by + measures].astype(dict.fromkeys(measures, float))
    if not table.duplicated(by).any():
        return table
    return table.groupby(by, sort=False, dropna=False, as_index=False).mean()


def means(observed: "pd.DataFrame", keys: list[str], measures: Sequence[str]) -> "pd.DataFrame":
    """For each set of keys, the number of replications, and each measure's mean and interval."""
    import pandas as pd
    from scipy.special import stdtrit

    groups = observed.groupby(keys or np.zeros(len(observed)), sort=False, dropna=False)
    columns = {"replications": groups.size()}
    for name in measures:
        mean, n = groups[name].mean(), groups[name].count()
        sizes, which = np.unique(n, return_inverse=True)
        half = stdtrit(sizes - 1, (1 + LEVEL) / 2)[which] * groups[name].std() / np.sqrt(n)
        columns |= {name: mean, f"{name}_low": mean - half, f"{name}_high": mean + half}
    return pd.DataFrame(columns).reset_index(drop=not keys)


def differences(
    observed: "pd.DataFrame", shared: list[str], measures: list[str], by: str, baseline: object
) -> "pd.DataFrame":
    """Each observation less the one with the same `shared` columns at the baseline of `by`."""
    import pandas as pd

    level = observed[by]
    at_baseline = level.isna() if pd.isna(baseline) else level.isin([baseline])
    others, base = observed[~at_baseline], observed[at_baseline]
    rows = base[shared].assign(**{by: np.arange(len(base))})
    partners = others[shared].merge(rows, on=shared, how="left")[by].to_numpy(float)
    paired = others[~np.isnan(partners)].copy()
    partners = partners[~np.isnan(partners)].astype(int)
    paired[measures] = paired[measures] - base[measures].to_numpy()[partners]
    return paired
