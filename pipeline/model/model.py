"""The trained model, as plain data."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

from pipeline.artifacts import serialization
from pipeline.artifacts.layout import check_format
from pipeline.data.schema import FeatureTable, Schema
from pipeline.model.migration import migrate_model
from pipeline.model.reference_profile import ReferenceProfile
from pipeline.preprocessing.preprocessor import Preprocessor
from pipeline.svm.kernel_expansion import KernelExpansion
from pipeline.tasks.base import OutputLayer
from pipeline.utils.arrays import Array, Matrix
from pipeline.utils.errors import InputError

_CORRUPTION_ERRORS = (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile)


@dataclass(frozen=True)
class Model:
    """Everything that predicting and explaining a row needs. Its fields are the stored format.

    Attributes:
        background: Encoded training rows, against which SHAP values are measured.
        support_expansion: The support vectors with the largest weights, or None if they are the
            basis vectors of `expansion`.
        support_row_numbers: Their rows in the training file; -1 for a row that SMOTE generated.
        reference: The training distribution, for `monitor`. Format 1 has none.
    """

    format: int
    task: str
    schema: Schema
    preprocessor: Preprocessor
    scaling: str
    expansion: KernelExpansion
    output: OutputLayer
    background: Matrix
    support_expansion: KernelExpansion | None
    support_row_numbers: Array
    reference: ReferenceProfile | None = None

    @classmethod
    def load(cls, path: Path) -> Model:
        """Load a model of any released format from its JSON file."""
        try:
            check_format(json.loads(path.read_bytes())["format"], path)
            return serialization.load_dataclass(cls, path, migrate_model)
        except InputError:
            raise
        except _CORRUPTION_ERRORS as error:
            raise InputError(f"The model in {path.parent} is damaged: {error}") from None

    def encode(self, features: FeatureTable) -> Matrix:
        """Return the encoded features, each of which belongs to one input column."""
        return self.preprocessor.encode(features, self.scaling)

    def project(self, encoded: Matrix) -> Matrix:
        """Return the kernel's inputs: the encoded features, after PCA if there is one."""
        return self.preprocessor.project(encoded, self.scaling)

    def decision_function(self, features: FeatureTable, thread_count: int = 1) -> Array:
        """Return decision values of shape (rows, problems)."""
        return self.expansion.decision_function(self.project(self.encode(features)), thread_count)
