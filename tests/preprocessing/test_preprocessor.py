from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, QuantileTransformer, StandardScaler

from pipeline.preprocessing.ordinal import encode_ordinal, get_categorical_indices
from pipeline.preprocessing.pca import PCAProjection
from pipeline.preprocessing.preprocessor import Preprocessor
from pipeline.preprocessing.scaling import UNIT_RANKS
from pipeline.utils.arrays import to_dense
from tests.preprocessing.tables import make_labeled_data
from tests.support import make_frame

RNG = np.random.default_rng(0)
X = RNG.lognormal(size=(2000, 3)) * [1, 10, 1000]
Y = RNG.integers(2, size=2000)


def fit_preprocessor(table, **column_types):
    schema, data = make_labeled_data(table, **column_types)
    return Preprocessor.fit(data.features, np.arange(len(data)), schema, 4), schema, data.features


@pytest.mark.parametrize(
    ("scaler", "reference"), [("standard", StandardScaler()), ("minmax", MinMaxScaler((-1, 1)))]
)
def test_affine_scalers_match_scikit_learn(scaler, reference):
    X_missing = np.where(RNG.random(X.shape) < 0.1, np.nan, X)
    preprocessor, _, features = fit_preprocessor(make_frame(X_missing, Y))
    expected = make_pipeline(SimpleImputer(strategy="median"), reference).fit_transform(X_missing)
    assert preprocessor.encode(features, scaler)[:, :3] == pytest.approx(expected)


def test_quantile_scaler_matches_scikit_learn():
    preprocessor, _, features = fit_preprocessor(make_frame(X, Y))
    ranks = preprocessor.encode(features, "quantile") / UNIT_RANKS + 0.5
    assert ranks == pytest.approx(QuantileTransformer().fit_transform(X), abs=0.01)


def test_pca_matches_scikit_learn():
    assert PCAProjection.fit(X, 2).transform(X) == pytest.approx(PCA(2).fit_transform(X))
    assert len(PCAProjection.fit(X, 0.9).components) == PCA(0.9).fit(X).n_components_


def test_column_with_missing_values_gets_an_indicator_feature():
    table = make_frame(X, Y)
    table.loc[:9, "x1"] = np.nan
    preprocessor, schema, features = fit_preprocessor(table)
    assert preprocessor.get_feature_names(schema)[3:] == [("x1", "(missing)")]
    assert preprocessor.encode(features, "standard")[:, 3].tolist() == table.x1.isna().tolist()


@pytest.mark.parametrize(("category_count", "is_sparse"), [(5, False), (500, True)])
def test_one_hot_encoding_keeps_all_categories(category_count, is_sparse):
    table = pd.DataFrame(
        {"shop": [f"s{k:03}" for k in RNG.integers(category_count, size=2000)], "y": Y}
    )
    preprocessor, _, features = fit_preprocessor(table)
    encoded = preprocessor.encode(features, "standard")
    assert sparse.issparse(encoded) == is_sparse
    assert np.array_equal(
        to_dense(encoded), OneHotEncoder().fit_transform(table[["shop"]]).toarray()
    )


def test_unknown_values_are_found_by_column():
    def make_table(age, income, town, note):
        return pd.DataFrame({"age": age, "income": income, "town": town, "note": note, "y": [0, 1]})

    training_table = make_table([30.0, 40], [1, np.nan], ["a", "b"], ["very good", "very bad"])
    preprocessor, schema, _ = fit_preprocessor(training_table, note="text")
    new = make_table([np.nan, 35], [np.nan, 2], [None, "c"], ["very", "unheard of"])
    unknown = preprocessor.find_unknown_values(
        make_labeled_data(new, note="text")[1].features, schema
    )
    assert {name: indices.tolist() for name, indices in unknown.items()} == {
        "age": [0],
        "town": [0, 1],
        "note": [1],
    }


def test_ordinal_encoding_keeps_missing_values_and_category_codes():
    table = pd.DataFrame({"size": [1, np.nan, 3], "town": ["b", "a", "b"], "y": [0, 1, 0]})
    preprocessor, _, features = fit_preprocessor(table)
    np.testing.assert_equal(encode_ordinal(preprocessor, features), [[1, 1], [np.nan, 0], [3, 1]])
    assert get_categorical_indices(preprocessor) == (1,)


def test_dates_on_the_same_weekday_have_identical_weekly_features():
    table = pd.DataFrame({"day": np.arange(0.0, 21_000), "y": np.arange(21_000) % 2})
    schema, data = make_labeled_data(table, day="numeric")
    schema = replace(schema, column_types={"day": "date"})
    preprocessor = Preprocessor.fit(data.features, np.arange(len(table)), schema, kmer=0)
    names = [name for _, name in preprocessor.get_feature_names(schema)]
    cosines = preprocessor.encode_continuous(data.features)[:, names.index("cosine of week")]
    assert len(np.unique(cosines)) == 4
