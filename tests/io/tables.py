"""Helpers that write a small file and parse it as training or inference data."""

from pathlib import Path

import numpy as np

from pipeline.config.compose import compose_config
from pipeline.config.schema import Settings
from pipeline.data.dataset import parse_training_table, read_raw_table
from pipeline.io.input_file import InputFile
from pipeline.io.reader import read_batches
from pipeline.tasks.classification.labels import LabelParser

DEFAULT_SETTINGS = Settings.parse(compose_config(["data.target=y"])).data
CSV_BODY = "".join(f"{k / 7:.2f},{k % 5}.5,{'ab'[k % 2]}\n" for k in range(30))


def write_file(content, name):
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def make_settings(content, name="table.csv", **overrides):
    return DEFAULT_SETTINGS.model_copy(update={"path": write_file(content, name), **overrides})


def parse_training_file(content, name="table.csv", **overrides):
    """Return the schema, the labeled data and the report. `content=None` reuses the file."""
    data = make_settings(content, name, **overrides)
    return parse_training_table(read_raw_table(data), data, LabelParser())


def parse_column(cells, name="x", **overrides):
    """Parse a training file with `cells` as one column, beside a noise column and a target."""
    lines = [f'"{cell}",{index / 7:.3f},{"ab"[index % 2]}\n' for index, cell in enumerate(cells)]
    return parse_training_file(f"{name},noise,y\n" + "".join(lines), **overrides)


def parse_inference_file(schema, content, name="later.csv"):
    """Return the feature table of a file, parsed with the training `schema`."""
    (batch,) = read_batches(schema.apply_dialect(InputFile(Path(write_file(content, name)))))
    return schema.parse_features(batch)[0]


def decode_values(strings):
    return strings.broadcast(strings.values, "").tolist()


def get_contents(result):
    schema, data, _ = result
    strings = {name: decode_values(column) for name, column in data.features.categorical.items()}
    labels = np.array(schema.classes)[data.target.values].tolist()
    return (
        schema.column_types,
        np.nan_to_num(data.features.numeric, nan=-1e9).tolist(),
        strings,
        labels,
    )
