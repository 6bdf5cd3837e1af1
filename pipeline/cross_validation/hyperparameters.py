"""The hyperparameters to cross-validate, and the fidelity at which to do so."""

from dataclasses import dataclass, replace
from typing import Any

from pipeline.kernels.kernel import Kernel
from pipeline.preprocessing.candidates import get_scaling_name


@dataclass(frozen=True)
class CategoricalParams:
    """The hyperparameters besides C and gamma."""

    scaler: str = "none"
    multiclass: str = "ovo"
    class_weight: str = "none"  # none, balanced or given
    kernel: str = "rbf"
    degree: int = 0  # 0 for a kernel that has none.
    coef0: float = 0.0
    solver: str = "exact"
    epsilon: float | None = None  # Of a regression, in the target's units.
    loss: str = "auto"  # scikit-learn's: hinge for the exact solver, as in SVC, and else squared.

    def to_columns(self) -> dict[str, Any]:
        """Return the values under their column names in trials.csv and keys in best.json."""
        return {
            "scaler": self.scaler,
            "multiclass": self.multiclass,
            "class_weight": self.class_weight,
            "kernel": self.kernel,
            "degree": self.degree,
            "coef0": self.coef0,
            "solver": self.solver,
            "loss": self.loss,
            **({} if self.epsilon is None else {"epsilon": self.epsilon}),
        }

    @classmethod
    def from_columns(cls, row: dict[str, Any]) -> CategoricalParams:
        """Invert `to_columns`."""
        return cls(
            scaler=row["scaler"],
            multiclass=row["multiclass"],
            class_weight=row["class_weight"],
            kernel=row["kernel"],
            degree=row["degree"],
            coef0=row["coef0"],
            solver=row["solver"],
            epsilon=row.get("epsilon"),
            loss=row["loss"],
        )

    @property
    def is_one_class(self) -> bool:
        """Whether the model is a one-class SVM, for which C is 1 / nu."""
        return self.loss == "one_class"

    @property
    def has_gamma(self) -> bool:
        return Kernel(self.kernel).has_gamma

    @property
    def scaling(self) -> str:
        """The name of the feature transformation; a learned one depends on the kernel."""
        return get_scaling_name(self.scaler, Kernel(self.kernel))

    def with_kernel(self, kernel: str) -> CategoricalParams:
        """Return a copy with another kernel, which must have no degree."""
        return replace(self, kernel=kernel, degree=0, coef0=0.0)


@dataclass(frozen=True)
class Hyperparameters:
    categorical: CategoricalParams
    gamma: float | None  # None for a linear model.
    C: float

    @property
    def kernel(self) -> Kernel:
        categorical = self.categorical
        return Kernel(categorical.kernel, self.gamma or 1.0, categorical.degree, categorical.coef0)

    def replace_categorical(self, **changes: Any) -> Hyperparameters:
        """Return a copy with other values for these fields of `categorical`."""
        return replace(self, categorical=replace(self.categorical, **changes))

    def to_row(self) -> dict[str, Any]:
        """Return the values under their column names in trials.csv."""
        nu = {"nu": 1 / self.C} if self.categorical.is_one_class else {}
        return {"C": self.C, "gamma": self.gamma, **nu, **self.categorical.to_columns()}

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> Hyperparameters:
        """Invert `to_row`."""
        categorical = CategoricalParams.from_columns(row)
        return cls(categorical, row["gamma"] if categorical.has_gamma else None, row["C"])


@dataclass(frozen=True)
class Fidelity:
    """The maximum numbers of rows per fold, and of folds, that a cross-validation uses."""

    train_row_count: int
    validation_row_count: int
    fold_count: int


@dataclass(frozen=True)
class PathRequest:
    """A regularization path: ascending values of C, each warm-started from the last."""

    params: Hyperparameters  # Its own C is one of `C_values`.
    C_values: tuple[float, ...]
    fidelity: Fidelity

    @classmethod
    def from_single_C(cls, params: Hyperparameters, fidelity: Fidelity) -> PathRequest:
        return cls(params, (params.C,), fidelity)

    @property
    def step(self) -> int:
        """The index of `params.C` on the path."""
        return self.C_values.index(self.params.C)

    @property
    def path_params(self) -> list[Hyperparameters]:
        return [
            Hyperparameters(self.params.categorical, self.params.gamma, C) for C in self.C_values
        ]
