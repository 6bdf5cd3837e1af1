"""Ordinal encoding, for tree baselines that handle missing values and categories natively."""

import numpy as np
from scipy import sparse

from pipeline.data.schema import FeatureTable
from pipeline.preprocessing.preprocessor import Preprocessor
from pipeline.utils.arrays import Matrix, to_dense

ORDINAL_ENCODING = "table"  # Passed instead of a scaling name.


def encode_ordinal(preprocessor: Preprocessor, table: FeatureTable) -> Matrix:
    """Return the unimputed numeric columns, then the category codes, then the token features."""
    table = preprocessor.select_columns(table)
    blocks = [table.numeric]
    for name, encoding in preprocessor.one_hot_encodings.items():
        codes = encoding.get_codes(table.categorical[name])
        blocks.append(np.where(codes < 0, np.nan, codes)[:, None])
    for name, vocabulary in preprocessor.vocabularies.items():
        blocks.append(vocabulary.encode(table.categorical[name]))
    if any(sparse.issparse(block) for block in blocks):
        return sparse.hstack([sparse.csr_array(block) for block in blocks], "csr")
    return np.hstack([to_dense(block) for block in blocks])


def get_categorical_indices(preprocessor: Preprocessor) -> tuple[int, ...]:
    """Return the indices of the category codes in the output of `encode_ordinal`."""
    numeric_count = len(preprocessor.statistics.fill_values)
    return tuple(range(numeric_count, numeric_count + len(preprocessor.one_hot_encodings)))
