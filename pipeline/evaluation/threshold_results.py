"""How the threshold objective of the `decision` settings was met on the holdout rows."""

from dataclasses import dataclass

from pipeline.artifacts.records.evaluate import DecisionSummary
from pipeline.evaluation.holdout import HoldoutResult
from pipeline.metrics.dummy import compute_constant_prediction_costs
from pipeline.metrics.formulas import POSITIVE_CLASS
from pipeline.tasks.classification.threshold import RATE_TOLERANCE, ThresholdObjective
from pipeline.utils.arrays import Array

_COST_DECIMALS = 6  # So that equal totals compare equal, whatever the order of summation.
_MIN_INTEGER_COST = 100  # Larger costs are formatted without decimals.


@dataclass(frozen=True)
class ThresholdResult:
    objective: ThresholdObjective
    is_reachable: bool  # On the rows that the threshold was tuned on.
    result: HoldoutResult
    classes: list[str]

    @property
    def beats_constant_prediction(self) -> bool:
        """False if predicting one class for every row would cost no more."""
        costs = self.objective.misclassification_costs
        if costs is None:
            return True
        min_cost = self._compute_constant_costs(costs).min()
        has_single_class = min_cost == 0
        return bool(has_single_class or self._total_cost < min_cost)

    def to_record(self) -> DecisionSummary:
        summary = DecisionSummary(
            objective=self.objective.kind,
            target=self.objective.target,
            reachable=self.is_reachable,
            row_count=len(self.result),
        )
        costs = self.objective.misclassification_costs
        if costs is None:
            return summary
        constant_costs = self._compute_constant_costs(costs)
        return summary.model_copy(
            update={
                "class_costs": dict(zip(self.classes, costs.tolist(), strict=True)),
                "total_cost": self._total_cost,
                "interval": self._cost_interval,
                "constant_costs": dict(zip(self.classes, constant_costs.tolist(), strict=True)),
            }
        )

    def describe(self) -> str:
        """Return the sentences for the verdict."""
        if self.objective.misclassification_costs is not None:
            return self._describe_cost(self.objective.misclassification_costs)
        result = self.result
        return (
            f"{self._describe_objective()} The threshold predicts {self.classes[POSITIVE_CLASS]!r} "
            f"for {result.scores['rate']:.1%} of these rows, with a precision of "
            f"{result.format_score('precision')} and a recall of {result.format_score('recall')}."
        )

    @property
    def _total_cost(self) -> float:
        return round(self.result.scores["cost"] * len(self.result), _COST_DECIMALS)

    @property
    def _cost_interval(self) -> list[float]:
        return [bound * len(self.result) for bound in self.result.intervals["cost"]]

    def _compute_constant_costs(self, costs: Array) -> Array:
        y_true, weights = self.result.predictions.y_true, self.result.predictions.sample_weight
        return compute_constant_prediction_costs(y_true, costs, weights).round(_COST_DECIMALS)

    def _describe_cost(self, costs: Array) -> str:
        constant_costs = self._compute_constant_costs(costs)
        indices = [POSITIVE_CLASS, 0] if len(self.classes) == 2 else [constant_costs.argmin()]
        baselines = " and ".join(
            f"{_format_cost(constant_costs[index])} for always predicting {self.classes[index]!r}"
            for index in indices
        )
        lower, upper = map(_format_cost, self._cost_interval)
        total = f"{_format_cost(self._total_cost)} ({lower} to {upper})"
        return f"The misclassification cost on these rows is {total}, against {baselines}."

    def _describe_objective(self) -> str:
        kind, target = self.objective.kind, self.objective.target
        subject = f"The objective decision.{kind}={target:g}"
        if not self.is_reachable:
            return f"{subject} cannot be reached, so the model uses the nearest threshold."
        lower, upper = self.result.intervals[kind]
        is_missed = upper < target
        if kind == "rate":
            is_missed = max(target - upper, lower - target) > RATE_TOLERANCE * target
        if is_missed:
            return f"{subject} was met in training, but is missed on these rows."
        return f"The objective is decision.{kind}={target:g}."


def _format_cost(cost: float) -> str:
    return f"{cost:,.0f}" if cost >= _MIN_INTEGER_COST else f"{cost:.3g}"
