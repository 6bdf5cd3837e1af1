"""The tune stage: search C, gamma and the categorical hyperparameters by cross-validation."""

from pathlib import Path

import pandas as pd

from pipeline.artifacts import provenance
from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.records.run import TuningResult
from pipeline.artifacts.stage_writer import StageWriter
from pipeline.metrics.classification import compute_nanmean
from pipeline.search.training_context import TrainingContext
from pipeline.search.trial_storage import open_trial_storage
from pipeline.search.trials import Trial
from pipeline.search.tuning import run_search
from pipeline.stages.context import StageContext
from pipeline.utils import paths


def run(context: StageContext, writer: StageWriter) -> str:
    """Run the search, write its trials, and return a one-line summary."""
    settings = context.settings
    training = TrainingContext(
        settings, context.load_schema(), context.load_training_set(), context.load_preprocessors()
    )
    config = training.search_config
    study_path = _get_study_path(context) if settings.compute.resume else None
    with (
        open_trial_storage(study_path, config, context.repeat) as storage,
        training.open_executor(context.progress) as executor,
    ):
        result = run_search(config, executor, storage)
        result.cross_validate_best(executor).save(writer)
    rows = [trial.to_row(config.classes) for trial in result.trials]
    writer.write(Artifact.TRIALS, pd.DataFrame(rows))
    writer.write(Artifact.SOLVERS, _build_solver_table(result.solver_trials))
    best = result.best_trial
    summary = {
        "metric": settings.metric,
        "standard_error": best.standard_error,
        "work": best.cv_result.work,
        "path": best.request.C_values,
        "final_rows": result.final_row_count,
    }
    writer.save(TuningResult.model_validate(rows[best.number] | summary))
    resumed_count = storage.loaded_count
    writer.timings |= {"resumed_trials": resumed_count, "study": study_path and study_path.name}
    resumed = f" ({resumed_count} resumed)" if resumed_count else ""
    return (
        f"{len(rows)} trials{resumed}; {settings.metric} {best.score:.4f} "
        f"with the {best.params.kernel.display_name} kernel"
    )


def _build_solver_table(trials: list[Trial]) -> pd.DataFrame:
    """Return solvers.csv, with scores on the folds that all solvers have in common."""
    fold_count = min(trial.fidelity.fold_count for trial in trials)
    return pd.DataFrame(
        {
            **trial.params.to_row(),
            "score": compute_nanmean(trial.cv_result.scores[:fold_count]),
            "rows": trial.fidelity.train_row_count,
            "work": trial.cv_result.work,
        }
        for trial in trials
    )


def _get_study_path(context: StageContext) -> Path:
    """Name the study by a digest of all inputs of a trial, so that a stale one is never loaded."""
    settings, split_hashes = context.settings, context.run.read_file_hashes("split")
    key = [
        [digest for name, digest in split_hashes.items() if Path(name).stem in ("train", "schema")],
        context.run.read_file_hashes("scale"),
        settings.seed,
        settings.metric,
        settings.compute.memory_gb,
        settings.model.model_dump(),
        settings.scale.model_dump(),
        settings.tune.model_dump(exclude={"trials"}),
        provenance.hash_stage_code("tune"),
        provenance.get_versions(),
    ]
    return paths.get_study_directory() / f"{provenance.compute_digest(key)}.log"
