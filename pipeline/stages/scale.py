"""The scale stage: fit a preprocessor on each fold, and one on the full training set."""

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.serialization import save_dataclass
from pipeline.artifacts.stage_writer import StageWriter
from pipeline.preprocessing.fold_preprocessors import fit_preprocessors
from pipeline.splitting.training_set import FULL_TRAINING_SET
from pipeline.stages.context import StageContext
from pipeline.tasks.registry import make_task


def run(context: StageContext, writer: StageWriter) -> str:
    """Write the preprocessors, and return a one-line summary."""
    schema = context.load_schema()
    make_task(context.settings, schema)  # Validates class names as soon as the classes are known.
    training = context.load_training_set()
    preprocessors = fit_preprocessors(context.settings, schema, training, context.progress)
    save_dataclass(preprocessors, writer.get_path(Artifact.PREPROCESSORS))
    full = preprocessors[FULL_TRAINING_SET]
    feature_count = len(full.get_feature_names(full.select_schema(schema)))
    return f"{feature_count:,} features, fitted in each of {len(training.folds)} folds"
