"""The draws behind a randomised rule.

An interval here is for the rules that were scored, one a fold, each used as often as its fold is large. Applying
*that* rule to a new row means drawing a fold, and at a tie tossing a coin. The draws are a hash of the row's index
label and covariates, so that a row gets the same answer in any batch and any order.
"""

import numpy as np
import pandas as pd

from policybounds.learning.features import Features


def uniforms(features: Features, index: pd.Index, seed: int, stream: int) -> np.ndarray:
    # Adding 0 and replacing NaN gives equal values equal bits.
    table = pd.DataFrame(np.nan_to_num(features.matrix + 0.0, nan=np.inf), index=index)
    key = np.random.SeedSequence([seed, 4, stream]).generate_state(1, np.uint64)[0]
    return pd.util.hash_array(pd.util.hash_pandas_object(table).to_numpy() ^ key) / 2.0**64


def pick(chances: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    """The position drawn for each row, from one vector of chances or from one a row."""
    cumulative = np.cumsum(chances, axis=-1)
    return (uniform[:, None] * cumulative[..., -1:] >= cumulative[..., :-1]).sum(axis=1)


def rounded(values: np.ndarray) -> np.ndarray:
    """To 12 digits. Matrix products round equal rows differently by position, which would split their ties."""
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa * 2.0**40) / 2.0**40, exponent)
