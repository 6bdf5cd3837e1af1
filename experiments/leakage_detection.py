"""Count the tables on which each detector of dependent rows or target leakage fires.

    python -m experiments.leakage_detection DIRECTORY ...

Only the split is computed. A table's target column is `target`, unless `TARGETS` names another.
"""

import argparse
from collections import Counter
from pathlib import Path

from experiments import harness
from pipeline import InputError
from pipeline.config.compose import compose_config
from pipeline.config.schema import Settings
from pipeline.data.dataset import load_dataset
from pipeline.stages.split import split_table
from pipeline.tasks.classification.labels import LabelParser

TARGETS = harness.TARGETS | {
    "titanic_train.csv": "Survived",
    "telco_churn.csv": "Churn",
    "bank.csv": "y",
    "penguins.csv": "species",
    "breast_cancer_kaggle_data.csv": "diagnosis",
    "winequality-red.csv": "quality",
    "parkinsons.data": "status",
    "sms.tsv": "0",
    "Dry_Bean_Dataset.xlsx": "Class",
    "bankloan.xls": "违约",
    "watermelon3_utf8.csv": "好瓜",
    **dict.fromkeys(["german.data", "glass.data", "mammography.csv"], "-1"),
}
# The topics of their notes in `TrainTestSplit.notes`.
DETECTORS = ("duplicates", "near_duplicates", "groups", "autocorrelation", "target_leakage")
REJECTED = "rejected"
SKIPPED_SUFFIXES = (".md", ".t", ".tst", ".test", "_test.csv", "_gbk.csv", ".gitattributes")


def run_detectors(path: Path) -> list[str]:
    """Return the detectors that fire on a table under default settings."""
    overrides = [f"data.path={path}"]
    target = TARGETS.get(path.name, "target" if path.suffix == ".parquet" else None)
    if target:
        overrides.append(f"data.target={target}")
    settings = Settings.parse(compose_config(overrides))
    dataset = load_dataset(settings.data, LabelParser())
    try:
        notes = split_table(dataset, settings).notes
    except InputError:
        return [REJECTED]
    return [name for name in DETECTORS if name in notes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+")
    names = [*DETECTORS, REJECTED]
    table_rows = [["directory", "tables", *names], ["---"] * (2 + len(names))]
    for directory in parser.parse_args().directories:
        paths = [path for path in sorted(directory.iterdir()) if path.is_file()]
        results = {
            path: run_detectors(path) for path in paths if not path.name.endswith(SKIPPED_SUFFIXES)
        }
        for path, detectors in results.items():
            if detectors:
                print(f"{path.name}: {', '.join(detectors)}")
        counts = Counter(detector for detectors in results.values() for detector in detectors)
        table_rows.append(
            [directory.name, str(len(results)), *(str(counts[name]) for name in names)]
        )
    for cells in table_rows:
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
