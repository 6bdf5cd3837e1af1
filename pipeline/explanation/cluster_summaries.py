"""A summary of each support vector cluster: its description, classes, rules and medoid."""

import numpy as np
import pandas as pd

from pipeline.artifacts.records.explain import (
    ClusterMedoid,
    ClusterRule,
    ClusterSummaries,
    ClusterSummary,
)
from pipeline.data.labeled_data import LabeledData
from pipeline.explanation.explainer import rank_by_importance
from pipeline.explanation.formatting import (
    build_input_table,
    decode_target,
    format_cell_value,
    format_column_name,
)
from pipeline.explanation.global_explanation import GlobalExplanation
from pipeline.explanation.rules import RuleFeature, RuleFeatureBuilder, RuleRows, fit_rule
from pipeline.splitting.stratified import get_stratified_order
from pipeline.utils.arrays import Array

_MAX_SHOWN_FEATURES = 4
_MAX_CANDIDATE_FEATURES = 8  # That a rule or a description can use.
_MAX_DESCRIPTION_CLAUSES = 3  # As many as a reader keeps in mind.
_MAX_RULE_CLASSES = 2  # A cluster's most frequent classes: the two sides of a boundary.
_MAX_SAMPLE_ROWS = 4000  # Half of them measure a rule's precision.
_NO_DESCRIPTION = "no distinguishing feature value"


def summarize_clusters(explanation: GlobalExplanation, data: LabeledData) -> ClusterSummaries:
    """Summarize each cluster of `explanation`, given the training `data`."""
    summarizer = _ClusterSummarizer(explanation, data)
    return ClusterSummaries(list(map(summarizer.summarize, range(explanation.clusters.count))))


class _ClusterSummarizer:
    """Its `data` holds the explained support vectors and a stratified sample of all rows."""

    def __init__(self, explanation: GlobalExplanation, data: LabeledData) -> None:
        is_support_vector = explanation.selection.is_support_vector
        support_indices = explanation.selection.indices[is_support_vector]
        sample_indices = get_stratified_order(data.target.strata, 0)[:_MAX_SAMPLE_ROWS]
        indices = np.union1d(support_indices, sample_indices)
        self.data = data.take(indices)
        self.y = self.data.target.values
        self.support_indices = np.searchsorted(indices, support_indices)
        self.sample_indices = np.searchsorted(
            indices, np.random.default_rng(0).permutation(sample_indices)
        )
        self.schema = explanation.schema
        self.clusters = explanation.clusters
        attributions = explanation.attributions
        included = np.flatnonzero(~attributions.is_rare_word)
        self.groups = [attributions.groups[index] for index in included]
        self.values = attributions.values[np.ix_(is_support_vector, included)]
        self.feature_builder = RuleFeatureBuilder(explanation.explainer, self.data.features)
        self.base_rates = np.bincount(data.target.strata) / len(data)  # Used only for classes.

    def summarize(self, cluster: int) -> ClusterSummary:
        is_member = self.clusters.labels == cluster
        members = self.support_indices[is_member]
        means = self.values[is_member].mean(axis=0)
        ranked_groups = rank_by_importance(self.values[is_member])
        shown_groups = ranked_groups[:_MAX_SHOWN_FEATURES]
        is_continuous = self.data.target.is_continuous
        counts = np.zeros(0, int) if is_continuous else np.bincount(self.y[members])
        labels = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        class_names = self.schema.classes
        return ClusterSummary(
            cluster=cluster,
            description=self._describe(is_member),
            size=len(members),
            class_counts={class_names[label]: counts[label] for label in labels},
            base_rates={class_names[label]: self.base_rates[label] for label in labels},
            mean_shap_values={self.groups[index].name: means[index] for index in shown_groups},
            rules=self._fit_rules(is_member, labels[:_MAX_RULE_CLASSES], ranked_groups),
            target_mean=self.y[members].mean() if is_continuous else None,
            medoid=self._build_medoid(cluster, shown_groups),
        )

    def _build_candidate_features(self, ranked_groups: Array) -> list[RuleFeature]:
        groups = [self.groups[index] for index in ranked_groups[:_MAX_CANDIDATE_FEATURES]]
        return [feature for group in groups for feature in self.feature_builder.build(group)]

    def _rank_by_deviation(self, is_member: Array) -> Array:
        """Rank the groups by how much a cluster's SHAP values deviate from the overall mean."""
        deviations = np.abs(self.values[is_member].mean(axis=0) - self.values.mean(axis=0))
        return np.argsort(-deviations, kind="stable")

    def _describe(self, is_member: Array) -> str:
        clauses = [
            feature.describe(self.support_indices[is_member], self.support_indices[~is_member])
            for feature in self._build_candidate_features(self._rank_by_deviation(is_member))
        ]
        return "; ".join(list(filter(None, clauses))[:_MAX_DESCRIPTION_CLAUSES]) or _NO_DESCRIPTION

    def _fit_rules(
        self, is_member: Array, labels: Array, ranked_groups: Array
    ) -> list[ClusterRule]:
        # Alternate between the groups that define the cluster and those that decide its classes.
        groups = np.column_stack([self._rank_by_deviation(is_member), ranked_groups]).ravel()
        features = self._build_candidate_features(pd.unique(groups))
        rows = RuleRows(
            self.support_indices[is_member], self.support_indices[~is_member], self.sample_indices
        )
        rules = [
            fit_rule(features, self.y == label, rows, self.schema.classes[label])
            for label in labels
        ]
        return [rule for rule in rules if rule]

    def _build_medoid(self, cluster: int, shown_groups: Array) -> ClusterMedoid:
        index = self.support_indices[self.clusters.find_medoid(cluster)]
        columns = list(dict.fromkeys(self.groups[group].column for group in shown_groups))
        table = build_input_table(self.data.features, self.schema, columns, np.array([index]))
        return ClusterMedoid(
            row=self.data.row_numbers[index],
            class_name=str(decode_target(self.y[[index]], self.schema)[0]),
            values={
                format_column_name(name): format_cell_value(table[name][0]) for name in columns
            },
        )
