"""Probabilities from decision values, by Platt scaling of each binary problem."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, log_softmax
lazy from scipy.optimize import minimize, minimize_scalar

from pipeline.metrics.sample_weights import fill_weights
from pipeline.svm.multiclass import MulticlassStrategy
from pipeline.utils.arrays import Array, get_evenly_spaced_indices

_MIN_SLOPE = 1e-6  # A higher decision value must never mean a lower probability.
MAX_LOGIT = 35  # Beyond it, a probability rounds to 1.
_GRADIENT_TOLERANCE = 1e-8  # Of the mean log loss.
_INVERSE_TEMPERATURE_BOUNDS = (0.25, 10.0)  # It grows with the classes: about 3 for 26.
_TEMPERATURE_SAMPLE_ROWS = 20_000  # Plenty to fit one number.


@dataclass(frozen=True)
class Calibration:
    """A sigmoid for each binary problem, and a temperature for the coupled probabilities.

    Each sigmoid leaves the losing class a little probability. Over many classes that adds up and
    makes the model underconfident, which the exponent `inverse_temperature` corrects.
    """

    coef: Array  # (problems,)
    intercepts: Array  # (problems,)
    inverse_temperature: float = 1.0

    @classmethod
    def fit(
        cls,
        strategy: MulticlassStrategy,
        decision_values: Array,
        y: Array,
        sample_weight: Array | None = None,
    ) -> Calibration:
        """Fit on out-of-fold `decision_values` of shape (rows, problems)."""
        weights = fill_weights(sample_weight, len(y))
        sigmoids = []
        for values, class_signs in zip(decision_values.T, strategy.signs, strict=True):
            signs = class_signs[y]
            rows = signs != 0
            sigmoids.append(_fit_sigmoid(values[rows], signs[rows] > 0, weights[rows]))
        calibration = cls(*np.array(sigmoids).T.copy())
        if strategy.class_count == 2:
            return calibration
        sample = get_evenly_spaced_indices(len(y), _TEMPERATURE_SAMPLE_ROWS)
        probabilities = calibration.predict_proba(strategy, decision_values[sample])
        inverse_temperature = _fit_inverse_temperature(probabilities, y[sample], weights[sample])
        return replace(calibration, inverse_temperature=inverse_temperature)

    def get_probability_at(self, decision_value: float) -> float:
        """Return the positive class's probability at this decision value, for two classes."""
        return float(expit(self.coef[0] * decision_value + self.intercepts[0]))

    def predict_proba(self, strategy: MulticlassStrategy, decision_values: Array) -> Array:
        """Return shape (rows, classes). Pairs are coupled as by Price, Knerr et al. (1995)."""
        logits = np.clip(decision_values * self.coef + self.intercepts, -MAX_LOGIT, MAX_LOGIT)
        if strategy.name == "ovr" and strategy.class_count > 2:
            unnormalized = expit(logits)
        else:
            signs = strategy.signs
            odds_against = np.exp(-logits) @ (signs > 0) + np.exp(logits) @ (signs < 0)
            unnormalized = 1 / (1 + odds_against)
        unnormalized **= self.inverse_temperature
        return unnormalized / unnormalized.sum(axis=1, keepdims=True)


def _fit_sigmoid(values: Array, is_positive: Array, weights: Array) -> tuple[float, float]:
    """Return the slope and intercept of least log loss. Platt's soft targets keep them finite."""
    if len(weights):
        weights = weights / weights.mean()
    positive_count, negative_count = weights[is_positive].sum(), weights[~is_positive].sum()
    prior_logit = float(np.log((positive_count + 1) / (negative_count + 1)))
    if not positive_count or not negative_count or not np.ptp(values):
        return _MIN_SLOPE, prior_logit
    targets = np.where(
        is_positive, (positive_count + 1) / (positive_count + 2), 1 / (negative_count + 2)
    )
    # After standardization, one tolerance suits decision values of any size.
    mean = values.mean()
    std = values.std()
    design = np.column_stack([(values - mean) / std, np.ones(len(values))])

    def compute_loss_and_gradient(params: Array) -> tuple[float, Array]:
        logits = design @ params
        loss = np.mean(weights * (np.logaddexp(0, logits) - targets * logits))
        return loss, (weights * (expit(logits) - targets)) @ design / len(design)

    options = {"gtol": _GRADIENT_TOLERANCE, "ftol": 0}
    result = minimize(
        compute_loss_and_gradient, [0, prior_logit], jac=True, method="L-BFGS-B", options=options
    )
    slope = result.x[0] / std
    if slope <= _MIN_SLOPE:
        return _MIN_SLOPE, prior_logit
    return slope, result.x[1] - slope * mean


def _fit_inverse_temperature(probabilities: Array, y: Array, weights: Array) -> float:
    """Return the exponent of the probabilities that minimizes the log loss."""
    # As Platt does, allow for one more error than was observed. It goes to the likelier classes.
    is_true_class = y[:, None] == np.arange(probabilities.shape[1])
    others = np.where(is_true_class, 0, probabilities)
    smoothing = 1 / (len(y) + 2)
    targets = np.where(
        is_true_class, 1 - smoothing, smoothing * others / others.sum(axis=1, keepdims=True)
    )
    targets *= (weights / weights.mean())[:, None]
    log_probabilities = np.log(probabilities)

    def compute_loss(exponent: float) -> float:
        return -(targets * log_softmax(exponent * log_probabilities, axis=1)).sum()

    return float(minimize_scalar(compute_loss, bounds=_INVERSE_TEMPERATURE_BOUNDS).x)
