from pathlib import Path

import pytest

from pipeline import InputError
from pipeline.config.multirun import expand_sweep


@pytest.mark.parametrize(
    ("override", "values"),
    [
        ("seed=range(2)", ["0", "1"]),
        ("data.drop=[甲,乙],[丙]", ["[甲,乙]", "[丙]"]),
        ("data.target=choice(甲, 乙 (kg))", ["甲", "乙 (kg)"]),
        ("data.target=range(1,3)", ["1", "2"]),
        ("data.target=range(km)", ["range(km)"]),
        ("data=glob(*i*,exclude=[digits,wine])", ["diabetes", "iris", "rings"]),
        ("model.multiclass=glob(ov*)", ["ovo", "ovr"]),
        ("data.path=glob(表*.csv)", ["表1.csv", "表2.csv"]),
        ("out=${oc.env:PLACE,runs}", ["${oc.env:PLACE,runs}"]),
    ],
)
def test_each_sweep_syntax_expands_to_its_values(override, values):
    for name in ("表1.csv", "表2.csv"):
        Path(name).touch()
    key = override.partition("=")[0]
    assert expand_sweep([override]) == [[f"{key}={value}"] for value in values]


def test_sweeps_expand_to_their_cartesian_product():
    runs = expand_sweep(["seed=0,1", "data=iris,wine"])
    assert runs == [[f"seed={s}", f"data={d}"] for s in (0, 1) for d in ("iris", "wine")]


@pytest.mark.parametrize("override", ["seed=glob(*)", "data=glob(x*)", "tune.effort=interval(1,2)"])
def test_empty_or_continuous_sweep_is_rejected(override):
    with pytest.raises(InputError, match=override.partition("=")[0]):
        expand_sweep([override])
