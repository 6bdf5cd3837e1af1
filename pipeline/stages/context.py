"""The inputs of a stage: the settings, and the files of earlier stages."""

from dataclasses import dataclass

from pipeline.artifacts.layout import Artifact
from pipeline.artifacts.run_directory import RunDirectory
from pipeline.artifacts.serialization import load_dataclass
from pipeline.config.schema import Settings
from pipeline.data.labeled_data import LabeledData
from pipeline.data.schema import Schema
from pipeline.preprocessing.preprocessor import Preprocessor
from pipeline.splitting.training_set import TrainingSet
from pipeline.utils.parallel import get_thread_count
from pipeline.utils.progress import Progress


@dataclass(frozen=True)
class StageContext:
    settings: Settings
    run: RunDirectory
    progress: Progress
    repeat: bool = False  # Recompute, even if an identical search was completed before.

    @property
    def thread_count(self) -> int:
        return get_thread_count(self.settings.compute.jobs)

    def load_schema(self) -> Schema:
        return load_dataclass(Schema, self.run.get_path(Artifact.SCHEMA))

    def load_training_set(self) -> TrainingSet:
        return load_dataclass(TrainingSet, self.run.get_path(Artifact.TRAIN))

    def load_test_set(self) -> LabeledData:
        return load_dataclass(LabeledData, self.run.get_path(Artifact.TEST))

    def load_preprocessors(self) -> list[Preprocessor]:
        return load_dataclass(list[Preprocessor], self.run.get_path(Artifact.PREPROCESSORS))
