"""Score CatBoost and LightGBM on the real tables, as the baselines of `real_tables`.

This needs the dependency group `peers`. It does not import `pipeline`, so it can run on an older
Python for which CatBoost has a build.
"""

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, early_stopping
from numpy import ndarray
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import train_test_split

from experiments.table_splits import Scores, Split, get_cached_scores, list_tables, parse_args

LEAF_COUNTS = (7, 31, 127)


def score_catboost(split: Split) -> Scores:
    """Score CatBoost's defaults. Predictions divide the probabilities by the class priors."""
    X, y, X_test, y_test = _encode_for_trees(split)
    categories = list(X.select_dtypes("category"))
    for table in (X, X_test):
        table[categories] = table[categories].astype(object).fillna("")
    model = CatBoostClassifier(cat_features=categories, verbose=False, allow_writing_files=False)
    probabilities = model.fit(X, y).predict_proba(X_test)
    return _compute_scores(y_test, (probabilities / np.bincount(y)).argmax(axis=1), probabilities)


def score_lightgbm(split: Split) -> Scores:
    """Score LightGBM with balanced class weights, tuned on a 20% holdout and then refitted."""
    X, y, X_test, y_test = _encode_for_trees(split)
    X_fit, X_val, y_fit, y_val = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
    fixed_params = {"class_weight": "balanced", "verbose": -1, "random_state": 0}
    validation_scores = {}
    for leaf_count in LEAF_COUNTS:
        model = LGBMClassifier(num_leaves=leaf_count, n_estimators=2000, **fixed_params)
        stopping = {"eval_class_weight": ["balanced"], "callbacks": [early_stopping(50, verbose=0)]}
        model.fit(X_fit, y_fit, eval_X=X_val, eval_y=y_val, **stopping)
        validation_scores[leaf_count, model.best_iteration_] = balanced_accuracy_score(
            y_val, model.predict(X_val)
        )
    leaf_count, round_count = max(validation_scores, key=validation_scores.__getitem__)
    model = LGBMClassifier(num_leaves=leaf_count, n_estimators=round_count, **fixed_params).fit(
        X, y
    )
    return _compute_scores(y_test, model.predict(X_test), model.predict_proba(X_test))


def _encode_for_trees(split: Split) -> tuple[pd.DataFrame, ndarray, pd.DataFrame, ndarray]:
    table = pd.concat([split.train, split.test], ignore_index=True)
    y = pd.factorize(table.pop("target"), sort=True)[0]
    table.columns = [f"x{index}" for index in range(table.shape[1])]  # LightGBM rejects some.
    for name in table.select_dtypes(exclude="number"):
        table[name] = table[name].astype("str").astype("category")
    train_count = len(split.train)
    return table[:train_count].copy(), y[:train_count], table[train_count:].copy(), y[train_count:]


def _compute_scores(y: ndarray, y_pred: ndarray, probabilities: ndarray) -> Scores:
    y_score = probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities
    roc_auc = roc_auc_score(y, y_score, multi_class="ovr")
    return Scores(balanced_accuracy_score(y, y_pred), roc_auc)


if __name__ == "__main__":
    args = parse_args(__doc__)
    for size in args.only:
        for path in list_tables(args.tables / size):
            for name, score in {"catboost": score_catboost, "lightgbm": score_lightgbm}.items():
                print(size, path.stem, name, flush=True)
                get_cached_scores(name, score, path, args.cache_dir)
