"""The diagnostic checks of anomaly detection."""

import math

from pipeline.artifacts.records.evaluate import CheckResult
from pipeline.diagnostics.check_inputs import CheckInputs, make_check_result
from pipeline.tasks.anomaly.output import AnomalyOutput


def check_false_positive_rate(inputs: CheckInputs) -> CheckResult:
    """Fail if too few rows set the threshold, or held-out normal rows exceed it too often."""
    output = inputs.final.model.output
    assert isinstance(output, AnomalyOutput)
    rate = inputs.result.scores["false_positive_rate"]
    lower, upper = inputs.result.intervals["false_positive_rate"]
    evidence = (
        f"{rate:.1%} (95% interval {lower:.1%} to {upper:.1%}) of the held-out normal rows are "
        f"flagged, for decision.rate={output.rate:g}."
    )
    advice = "The held-out rows differ from the training rows. Train on more recent or varied rows."
    lowest_rate = output.p_values[-1]
    if lowest_rate > output.rate:
        evidence += (
            f" {len(output.normal_scores):,} training rows allow no rate below {lowest_rate:.2%}."
        )
        advice = f"Add normal rows, or set decision.rate={math.ceil(1000 * lowest_rate) / 1000:g}"
    return make_check_result(
        max(lowest_rate, lower) > output.rate,
        failed_title="The false positive rate may exceed decision.rate",
        passed_title="The false positive rate agrees with decision.rate",
        evidence=evidence,
        advice=advice,
    )
