"""TF-IDF features of text columns, and k-mer counts of sequence columns."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain

import numpy as np
from scipy import sparse

from pipeline.data.column_types import CategoricalColumn
from pipeline.data.normalization import UNSPACED
from pipeline.data.schema import PARSER_VERSION
from pipeline.utils.arrays import Array, compute_squared_norms

_MAX_TOKENS = 50_000
_LETTER = rf"[^\W{UNSPACED}]"
_SYMBOLS = "$€£¥!?"
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
_MARK_CODE_POINTS = range(0x300, 0xAC00)  # From the combining accents to Meetei Mayek.
_CJK_BIGRAM = re.compile(f"(?=([{UNSPACED}]{{2}}))")


@cache
def _compile_token_pattern(version: int) -> re.Pattern[str]:
    if version == 1:
        return re.compile(f"[{UNSPACED}]|{_LETTER}+|[{_SYMBOLS}]")
    # Python's \w excludes combining marks, such as the vowel signs of Hindi.
    marks = "".join(c for c in map(chr, _MARK_CODE_POINTS) if unicodedata.category(c)[0] == "M")
    return re.compile(f"[{UNSPACED}]|{_LETTER}+(?:[{marks}]+{_LETTER}*)*|[{_SYMBOLS}{_EMOJI}]")


def tokenize(text: str, kmer: int, version: int = PARSER_VERSION) -> list[str]:
    """Split `text` into k-mers or, if `kmer` is 0, into words.

    Scripts without spaces yield character unigrams and bigrams.
    """
    if kmer:
        text = text.upper()
        tokens = [text[start : start + kmer] for start in range(len(text) - kmer + 1)]
    else:
        text = unicodedata.normalize("NFKC", text).casefold()
        tokens = _compile_token_pattern(version).findall(text)
        if not text.isascii():
            tokens += _CJK_BIGRAM.findall(text)
    return tokens or text.split()  # Only punctuation, or a sequence shorter than `kmer`.


@dataclass(frozen=True)
class Vocabulary:
    """The tokens of one column, each of which is a feature."""

    tokens: list[str]
    idf: Array
    kmer: int  # 0 for words.
    tokenizer_version: int = 1  # Format 1 did not store it.

    @classmethod
    def fit(cls, column: CategoricalColumn, kmer: int) -> Vocabulary:
        """Fit on the distinct texts. A word needs a document frequency of 2, unless none has it."""
        frequency = Counter(token for text in column.values for token in {*tokenize(text, kmer)})
        most_frequent = sorted(frequency, key=lambda token: (-frequency[token], token))
        most_frequent = most_frequent[:_MAX_TOKENS]
        repeated = [token for token in most_frequent if kmer or frequency[token] > 1]
        tokens = sorted(repeated or most_frequent)
        document_counts = np.array([frequency[token] for token in tokens], float)
        idf = 1 + np.log((1 + len(column.values)) / (1 + document_counts))
        return cls(tokens, np.ones(len(tokens)) if kmer else idf, kmer, PARSER_VERSION)

    @cached_property
    def _index_by_token(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}

    def _get_token_indices(self, text: str) -> list[int]:
        index_by_token = self._index_by_token
        tokens = tokenize(text, self.kmer, self.tokenizer_version)
        return [index_by_token[token] for token in tokens if token in index_by_token]

    def encode(self, column: CategoricalColumn) -> sparse.csr_array:
        """Return a (rows, tokens) matrix, L2-normalized so that a text weighs as one column."""
        documents = [self._get_token_indices(text) for text in column.values]
        documents.append([])  # For missing values, whose code is -1.
        indptr = np.cumsum([0, *map(len, documents)])
        indices = np.fromiter(chain.from_iterable(documents), np.int64)
        shape = (len(documents), len(self.tokens))
        X = sparse.csr_array((np.ones(len(indices)), indices, indptr), shape=shape)
        X.sum_duplicates()
        if not self.kmer:
            X.data = (1 + np.log(X.data)) * self.idf[X.indices]
        X.data /= np.repeat(np.sqrt(compute_squared_norms(X)), np.diff(X.indptr))
        return X[column.codes]
