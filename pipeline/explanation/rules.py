"""Decision rules and descriptions of clusters, in the columns' original units."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtrc
from sklearn.tree import DecisionTreeClassifier

from pipeline.artifacts.records.explain import ClusterRule
from pipeline.data.schema import FeatureTable
from pipeline.explanation.explainer import Explainer
from pipeline.explanation.formatting import (
    MISSING,
    format_column_name,
    format_date,
    format_range,
    format_word_presence,
    get_numeric_column,
)
from pipeline.explanation.text_attribution import MIN_OCCURRENCES, FeatureGroup, is_unspaced
from pipeline.utils.arrays import Array

_THRESHOLD_RESOLUTION = 30  # A rounded threshold resolves the IQR into this many steps.
_MAX_CATEGORIES = 50  # The most frequent ones. A rarer category would cover too few rows.
# Fractions of a cluster's members, for a clause of its description.
_MIN_MAJORITY_FRACTION = 0.6
_TAIL_FRACTION = 0.1
_MIN_FRACTION_DIFFERENCE = 0.2  # From the same fraction among the other support vectors.

_MAX_TREE_DEPTH = 3  # Of each of a rule's two trees, whose conditions often coincide.
_MIN_MEMBERS = 4  # Two to fit a rule, and two to validate it.
_MIN_MEMBERSHIP = 0.5  # Of the support vectors that match a rule, most must be in its cluster.
_MIN_IMPURITY_DECREASE = 0.02  # Of the Gini impurity, which starts at 0.5.
_MIN_COVERAGE = 0.5  # A rule must match most of the members.
_MIN_TRAIN_COVERAGE = 0.7  # Higher, because coverage falls on held-out rows.
_CONDITION_PENALTY = 0.02  # The gain in precision that justifies one more condition.
_MIN_PRECISION_GAIN = 0.1  # As a fraction of the distance from the base rate to 1.
_SIGNIFICANCE = 0.01  # Low, because a report tests up to sixteen rules.


@dataclass(frozen=True)
class RuleFeature:
    """A numeric or date column, or the indicator of a category, a missing value or a word."""

    column: str
    column_type: str
    indicated_value: str  # The category or word.
    values: Array

    @property
    def is_indicator(self) -> bool:
        return self.column_type not in ("numeric", "date")

    def round_threshold(self, threshold: float) -> float:
        """Round `threshold` to as few digits as the spread of the values allows."""
        if self.is_indicator:
            return 0.5
        low, high = np.nanquantile(self.values, [0.25, 0.75])
        spread = high - low or np.nanstd(self.values)
        if not spread:  # A single value besides missing values.
            return threshold
        return round(threshold, int(np.ceil(-np.log10(spread / _THRESHOLD_RESOLUTION))))

    def format_condition(self, is_above: bool, threshold: float) -> str:
        """Format the condition that the values exceed `threshold`, or its negation."""
        name = format_column_name(self.column)
        if self.column_type == "category":
            return f"{name} {'=' if is_above else '≠'} {self.indicated_value}"
        if self.is_indicator:
            return format_word_presence(self.column, self.indicated_value, is_above)
        bound = format_date(threshold) if self.column_type == "date" else f"{threshold:z,.12g}"
        return f"{name} {'>' if is_above else '≤'} {bound}"

    def describe(self, members: Array, others: Array) -> str:
        """Return a clause that distinguishes the rows `members` from `others`, or ""."""
        x = self.values[members]
        x_others = self.values[others]
        if not self.is_indicator:
            return self._describe_range(x[~np.isnan(x)], x_others[~np.isnan(x_others)])
        difference = x.mean() - x_others.mean() if len(others) else 1
        if x.mean() > _MIN_MAJORITY_FRACTION and difference > _MIN_FRACTION_DIFFERENCE:
            return self.format_condition(True, 0)
        is_word = self.column_type != "category"
        if is_word and x.mean() < _TAIL_FRACTION and -difference > _MIN_FRACTION_DIFFERENCE:
            return self.format_condition(False, 0)
        return ""

    def _describe_range(self, x: Array, x_others: Array) -> str:
        if not len(x):
            return ""
        low, high = np.quantile(x, [_TAIL_FRACTION, 1 - _TAIL_FRACTION], method="nearest")
        coverage = np.mean((x >= low) & (x <= high))
        others_in_range = (x_others >= low) & (x_others <= high)
        if len(x_others) and coverage - others_in_range.mean() < _MIN_FRACTION_DIFFERENCE:
            return ""
        relation = "=" if low == high else "from"
        return (
            f"{format_column_name(self.column)} {relation} "
            f"{format_range(low, high, self.column_type)}"
        )


class RuleFeatureBuilder:
    """Builds the rule features of any feature group, for a fixed set of rows."""

    def __init__(self, explainer: Explainer, features: FeatureTable) -> None:
        self._schema = explainer.model.schema
        self._features = features
        self._tokens = {
            column: [segmenter.tokenize(text) for text in features.categorical[column].values]
            for column, segmenter in explainer.segmenters.items()
        }

    def build(self, group: FeatureGroup) -> list[RuleFeature]:
        """Return the features that represent `group` in a rule."""
        if group.token:
            return [self._build_word_indicator(*group)]
        if group.column in self._features.categorical:
            return self._build_category_indicators(group.column)
        return self._build_numeric_features(group.column)

    def _build_numeric_features(self, column: str) -> list[RuleFeature]:
        x = get_numeric_column(self._features, self._schema, column)
        numeric = RuleFeature(column, self._schema.column_types[column], "", x)
        missing = RuleFeature(column, "category", MISSING, np.isnan(x).astype(float))
        return [numeric, missing] if missing.values.any() else [numeric]

    def _build_category_indicators(self, column: str) -> list[RuleFeature]:
        categorical = self._features.categorical[column]
        names = [*categorical.values, MISSING]  # A missing value has the code -1.
        codes, counts = np.unique(categorical.codes, return_counts=True)
        top = np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]
        return [
            RuleFeature(column, "category", names[code], (categorical.codes == code).astype(float))
            for code in codes[top[counts[top] >= MIN_OCCURRENCES]]
        ]

    def _build_word_indicator(self, column: str, word: str) -> RuleFeature:
        texts = self._features.categorical[column]
        documents = texts.values if is_unspaced(word) else self._tokens[column]
        indicator = texts.broadcast([float(word in document) for document in documents], 0.0)
        return RuleFeature(column, self._schema.column_types[column], word, indicator)


class _Condition(NamedTuple):
    feature_index: int
    threshold: float
    is_above: bool


class RuleRows(NamedTuple):
    """The indices of the rows on which a cluster's rules are fitted and validated."""

    members: Array
    non_members: Array  # The support vectors of the other clusters.
    sample: Array  # A stratified sample of all training rows, in random order.


def fit_rule(
    features: list[RuleFeature], is_in_class: Array, rows: RuleRows, class_name: str
) -> ClusterRule | None:
    """Fit a rule for a cluster's rows of one class, and return it if it holds on held-out rows."""
    class_members = rows.members[is_in_class[rows.members]]
    if not features or len(class_members) < _MIN_MEMBERS:
        return None
    train = RuleRows(class_members[::2], rows.non_members[::2], rows.sample[::2])
    best_score, conditions = -np.inf, []
    for candidate in _iter_candidate_rules(features, is_in_class, train):
        is_match = _match_conditions(features, candidate)
        if is_match[train.members].mean() < _MIN_TRAIN_COVERAGE or not _is_specific(is_match, rows):
            continue
        is_correct = is_in_class[train.sample[is_match[train.sample]]]
        smoothed_precision = (is_correct.sum() + 1) / (len(is_correct) + 2)
        if (score := smoothed_precision - _CONDITION_PENALTY * len(candidate)) > best_score:
            best_score, conditions = score, candidate

    is_match = _match_conditions(features, conditions)
    test_members = class_members[1::2]
    test_rows = np.setdiff1d(rows.sample[1::2], np.append(train.members, train.non_members))
    coverage = is_match[test_members].mean()
    if not conditions or not len(test_rows) or coverage < _MIN_COVERAGE:
        return None
    is_correct = is_in_class[test_rows[is_match[test_rows]]]
    base_rate = is_in_class[test_rows].mean()
    if not _is_above_base_rate(is_correct, base_rate):
        return None
    return ClusterRule(
        class_name=class_name,
        text=_format_conditions(features, conditions),
        coverage=coverage,
        held_out_member_count=len(test_members),
        precision=is_correct.mean(),
        base_rate=base_rate,
        held_out_match_count=len(is_correct),
        cluster_precision=is_in_class[rows.members[is_match[rows.members]]].mean(),
    )


def _iter_candidate_rules(
    features: list[RuleFeature], is_in_class: Array, rows: RuleRows
) -> Iterator[list[_Condition]]:
    """Yield the prunings of two tree paths.

    The first separates the members from the other support vectors. Within that region, the second
    separates them from the other classes.
    """
    region_path = _fit_conditions(features, rows.members, rows.non_members)
    for region_depth in range(len(region_path) + 1):
        region = region_path[:region_depth]
        is_in_region = _match_conditions(features, region)
        positives = rows.members[is_in_region[rows.members]]
        negatives = rows.sample[(is_in_region & ~is_in_class)[rows.sample]]
        class_path = _fit_conditions(features, positives, negatives)
        yield from (region + class_path[:depth] for depth in range(len(class_path) + 1))


def _is_specific(is_match: Array, rows: RuleRows) -> bool:
    """Return whether enough of the matching support vectors belong to the cluster."""
    member_count = is_match[rows.members].sum()
    return bool(member_count >= _MIN_MEMBERSHIP * (member_count + is_match[rows.non_members].sum()))


def _is_above_base_rate(is_correct: Array, base_rate: float) -> bool:
    """Return whether the precision exceeds `base_rate` both materially and significantly."""
    if not is_correct.any():
        return False
    gain = is_correct.mean() - base_rate
    p_value = bdtrc(is_correct.sum() - 1, len(is_correct), base_rate)
    return bool(gain > _MIN_PRECISION_GAIN * (1 - base_rate) and p_value < _SIGNIFICANCE)


def _fit_conditions(
    features: list[RuleFeature], positives: Array, negatives: Array
) -> list[_Condition]:
    """Fit a decision tree, and return the path to the leaf with the most `positives`."""
    if not len(positives) or not len(negatives):
        return []
    # Use ranks, because the tree works in float32. Missing values get the median, so that only
    # their own indicator separates them.
    X = pd.DataFrame(np.column_stack([feature.values for feature in features]))
    X = X.fillna(X.median())
    uniques, inverses = zip(*(np.unique(X[index], return_inverse=True) for index in X), strict=True)
    ranks = np.column_stack(inverses)
    tree = DecisionTreeClassifier(
        max_depth=_MAX_TREE_DEPTH,
        min_impurity_decrease=_MIN_IMPURITY_DECREASE,
        class_weight="balanced",
        random_state=0,
    )
    is_positive = np.repeat([True, False], [len(positives), len(negatives)])
    tree.fit(ranks[np.append(positives, negatives)], is_positive)

    leaves = tree.apply(ranks[positives])
    example = ranks[positives[leaves == np.bincount(leaves).argmax()][0]]
    conditions = []
    for node in tree.decision_path([example]).indices[:-1]:
        index = tree.tree_.feature[node]
        rank = tree.tree_.threshold[node]
        neighbors = uniques[index][int(rank) : int(rank) + 2]
        is_above = bool(example[index] > rank)
        threshold = features[index].round_threshold(float(neighbors.mean()))
        conditions.append(_Condition(index, threshold, is_above))
    return conditions


def _match_conditions(features: list[RuleFeature], conditions: list[_Condition]) -> Array:
    """Return whether each row satisfies all `conditions`."""
    is_match = np.ones(len(features[0].values), bool)
    for index, threshold, is_above in conditions:
        x = features[index].values
        is_match &= x > threshold if is_above else x <= threshold
    return is_match


def _format_conditions(features: list[RuleFeature], conditions: list[_Condition]) -> str:
    """Join the conditions, keeping the tightest bound on each side of each feature."""
    by_tightness = sorted(conditions, key=lambda c: c.threshold if c.is_above else -c.threshold)
    tightest = {(c.feature_index, c.is_above): c for c in by_tightness}
    # A numeric bound already implies that its column is not missing.
    bounded = {features[index].column for index, _ in tightest if not features[index].is_indicator}
    return " and ".join(
        features[index].format_condition(is_above, threshold)
        for index, threshold, is_above in sorted(tightest.values())
        if is_above or not (features[index].is_indicator and features[index].column in bounded)
    )
