"""The generic strategies: grid search, and Optuna's random and TPE samplers."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import batched, product, starmap
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from pipeline.cross_validation.hyperparameters import Fidelity, Hyperparameters
from pipeline.search.search_space import GridPoint
from pipeline.search.trial_runner import SearchContext
from pipeline.search.trials import Trial

DEFAULT_TRIAL_COUNT = 50
_BATCH_SIZE = 4  # Fixed, so that the trials do not depend on the number of workers.
_STARTUP_TRIAL_COUNT = 10  # Optuna's default number of random trials before TPE.
# Log2 offsets from the center. The default grid has the 35 points of a typical manual search.
_GRID_LOG_C_VALUES = range(-3, 10, 2)
_GRID_LOG_GAMMAS = range(-4, 5, 2)
_LOG_C_DISTRIBUTION = FloatDistribution(-5, 13)
_LOG_GAMMA_DISTRIBUTION = FloatDistribution(-8, 8)


@dataclass(frozen=True)
class SamplingSpace:
    """The distributions of an Optuna study, and the conversion of a sample to hyperparameters."""

    distributions: dict[str, BaseDistribution]
    to_params: Callable[[dict[str, Any]], Hyperparameters]


def build_grid(search: SearchContext) -> list[Hyperparameters]:
    """Return the configured or default values of C and gamma, for every configuration."""
    grid = []
    for categorical in search.space.configurations:
        points = starmap(GridPoint, product(_GRID_LOG_GAMMAS, _GRID_LOG_C_VALUES))
        defaults = [search.space.to_params(categorical, point) for point in points]
        C_values = search.config.C_values or dict.fromkeys(params.C for params in defaults)
        gammas: Iterable[float | None] = dict.fromkeys(params.gamma for params in defaults)
        if categorical.has_gamma:
            gammas = search.config.gamma_values or gammas
        grid += [Hyperparameters(categorical, gamma, C) for gamma in gammas for C in C_values]
    return grid


def run_sampler(search: SearchContext, fidelity: Fidelity) -> None:
    """Run the configured sampler over all options and a wide range of C and gamma."""
    space, config = search.space, search.config
    choices = {name: values for name, values in space.options.items() if len(values) > 1}
    distributions: dict[str, BaseDistribution] = {"log_C": _LOG_C_DISTRIBUTION}
    if space.default.has_gamma:
        distributions["log_gamma"] = _LOG_GAMMA_DISTRIBUTION
    distributions |= {name: CategoricalDistribution(values) for name, values in choices.items()}

    def to_params(sample: dict[str, Any]) -> Hyperparameters:
        categorical = replace(space.default, **{name: sample[name] for name in choices})
        return space.to_params(categorical, GridPoint(sample.get("log_gamma", 0), sample["log_C"]))

    study = create_study(config.strategy, config.seed, _STARTUP_TRIAL_COUNT)
    trial_count = config.trials or DEFAULT_TRIAL_COUNT
    optimize_study(search, study, SamplingSpace(distributions, to_params), fidelity, trial_count)


def create_study(sampler_name: str, seed: int, startup_trial_count: int) -> optuna.Study:
    """Create a seeded in-memory study, so that a longer search extends a shorter one."""
    sampler: optuna.samplers.BaseSampler = optuna.samplers.RandomSampler(seed)
    if sampler_name == "tpe":
        sampler = optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=startup_trial_count, constant_liar=True
        )
    return optuna.create_study(direction="maximize", sampler=sampler)


def optimize_study(
    search: SearchContext,
    study: optuna.Study,
    space: SamplingSpace,
    fidelity: Fidelity,
    trial_count: int,
) -> None:
    """Run `trial_count` trials in batches, reporting each batch before sampling the next."""
    for batch in batched(range(trial_count), _BATCH_SIZE, strict=False):
        proposals = [study.ask(space.distributions) for _ in batch]
        trials = search.runner.run([space.to_params(p.params) for p in proposals], fidelity)
        for proposal, trial in zip(proposals, trials, strict=True):
            study.tell(proposal, get_objective_value(trial))


def get_objective_value(trial: Trial) -> float:
    return trial.selection_score if trial.is_complete else -math.inf
