"""An input file with its reading options, and transparent decompression."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, cast

from pipeline.utils.errors import InputError, format_names

_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
_ARCHIVE_SUFFIXES = re.compile(r"(\.tar)?(\.(gz|gzip|bz2|xz|zst|zstd|zip|tgz))?$")
_TAR_SUFFIXES = {".tar", ".tgz"}
_SIGNATURE_BYTES = 16


@dataclass(frozen=True)
class FileDialect:
    """The layout of a training file. A model stores it to read inference files the same way."""

    separator: str | None = None  # Set only if `data.separator` was.
    row_names: bool = False  # R's convention: a first column without a header cell.
    subheaders: list[list[str]] = field(default_factory=list)  # Skipped rows below the header.
    original_names: dict[str, str] = field(default_factory=dict)  # Before normalization.


@dataclass(frozen=True)
class InputFile:
    """A path, the user's reading options, and the columns and layout that a model expects."""

    path: Path
    encoding: str = "utf-8"
    sheet: str | None = None
    header: bool | None = None
    expected_columns: tuple[str, ...] = ()  # Names that identify the header row.
    separator: str | None = None
    # Set for inference files, in which no row is skipped on heuristic evidence alone.
    training_dialect: FileDialect | None = None
    is_first_column_target: bool = False  # Then the header may lack a name for that column.
    # Set for models of parser versions 1 and 2, which saw value labels in place of codes.
    legacy: bool = False

    @property
    def suffix(self) -> str:
        """The lower-case extension of the format: `.csv` for `TABLE.CSV.gz`."""
        return Path(_ARCHIVE_SUFFIXES.sub("", self.path.name.lower())).suffix

    @contextmanager
    def open_bytes(self) -> Iterator[IO[bytes]]:
        """Open the content in binary mode: decompressed, or the only file of an archive."""
        with ExitStack() as stack:
            suffixes = [suffix.lower() for suffix in self.path.suffixes[-2:]]
            if suffixes[-1:] == [".zip"]:
                zip_file = stack.enter_context(zipfile.ZipFile(self.path))
                names = [member.filename for member in zip_file.infolist() if not member.is_dir()]
                yield stack.enter_context(zip_file.open(_select_member(names)))
            elif _TAR_SUFFIXES.intersection(suffixes):
                tar_file = stack.enter_context(tarfile.open(self.path))
                name = _select_member([member.name for member in tar_file if member.isfile()])
                yield cast("IO[bytes]", tar_file.extractfile(name))
            else:
                with self.path.open("rb") as file:
                    signature = file.read(_SIGNATURE_BYTES)
                openers = (
                    opener
                    for magic, opener in _DECOMPRESSORS.items()
                    if signature.startswith(magic)
                )
                yield stack.enter_context(next(openers, open)(self.path, "rb"))

    def read_signature(self) -> bytes:
        """Return the first bytes of the content."""
        with self.open_bytes() as file:
            return file.read(_SIGNATURE_BYTES)

    @contextmanager
    def open_text(self) -> Iterator[IO[str]]:
        """Open the content in text mode, with universal newlines."""
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        with self.open_bytes() as file, io.TextIOWrapper(file, encoding) as text:
            yield text


def _select_member(names: list[str]) -> str:
    """Return an archive's only file, ignoring the metadata files that macOS adds."""
    names = [name for name in names if not re.search(r"^__MACOSX|(^|/)\._|\.DS_Store$", name)]
    if len(names) != 1:
        raise InputError(
            f"The archive must contain exactly one file, got {len(names)}: {format_names(names)}."
        )
    return names[0]
