"""Attribution of the SHAP values of tokens to whole words.

Chinese text is tokenized into characters and bigrams, which are not readable on their own. It is
segmented into words by character co-occurrence, and each word receives its tokens' values.
"""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pipeline.data.normalization import UNSPACED
from pipeline.data.schema import FeatureTable
from pipeline.explanation.formatting import format_column_name
from pipeline.preprocessing.text import Vocabulary, tokenize
from pipeline.utils.arrays import Array

MIN_OCCURRENCES = 3  # A rarer word or category identifies its rows, and is not a general effect.
_UNSPACED_RUN = re.compile(f"[{UNSPACED}]+")
_NEGATIONS = "不没沒"  # They attach to the next word: 满意 alone would not explain a bad review.
_MIN_COHESION = 0.1  # Characters that share fewer of their documents are adjacent by chance.
_MAX_IDF_DIFFERENCE = math.log(1.5)  # Closer tokens occur in nearly the same documents.


class FeatureGroup(NamedTuple):
    """The encoded features that share one SHAP value: an input column, or a token of a text."""

    column: str
    token: str  # Empty for a whole column.

    @property
    def name(self) -> str:
        column = format_column_name(self.column)
        return f"{column}: {self.token}" if self.token else column


@dataclass(frozen=True)
class WordAttributions:
    """SHAP values by column and, in a text, by word. Each row's sum is preserved."""

    groups: list[FeatureGroup]
    values: Array  # (rows, groups)
    is_present: Array  # (rows, groups): whether the group is a word that the row contains.

    @property
    def is_rare_word(self) -> Array:
        """For each group, whether it is a word that fewer than `MIN_OCCURRENCES` rows contain."""
        is_word = np.array([bool(group.token) for group in self.groups])
        return is_word & (self.is_present.sum(axis=0) < MIN_OCCURRENCES)


class WordSegmenter:
    """Segments the texts of one column into words, using only its vocabulary's IDF weights."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._idf = dict(zip(vocabulary.tokens, vocabulary.idf.tolist(), strict=True))
        self._dominant_bigram: dict[str, str] = {}  # For characters that seldom occur outside it.
        for token in sorted(filter(_UNSPACED_RUN.fullmatch, self._idf), key=self._idf.__getitem__):
            for character in token:
                if len(token) == 2 and self._has_similar_frequency(token, character):
                    self._dominant_bigram.setdefault(character, token)

    def tokenize(self, text: str) -> set[str]:
        """Return the tokens that the model extracts from `text`."""
        return set(tokenize(text, self._vocabulary.kmer, self._vocabulary.tokenizer_version))

    def sum_by_word(
        self, text: str, token_values: dict[str, float]
    ) -> tuple[dict[str, float], dict[str, float]]:
        """Return the values of the words that are present in `text`, and of the absent ones."""
        tokens = self.tokenize(text)
        normalized = unicodedata.normalize("NFKC", text)
        runs = [] if self._vocabulary.kmer else _UNSPACED_RUN.findall(normalized)
        overlaps = [overlap for run in runs for overlap in self._iter_overlaps(run)]
        overlap_counts = Counter(token for _, token in overlaps)
        present: dict[str, float] = defaultdict(float)
        absent: dict[str, float] = defaultdict(float)
        for word, token in overlaps:
            present[word] += token_values.get(token, 0) / overlap_counts[token]
        for token, value in token_values.items():
            if token not in tokens:
                absent[self._dominant_bigram.get(token, token)] += value
            elif token not in overlap_counts:
                present[token] += value
        return present, absent

    def segment(self, run: str) -> list[str]:
        """Split unspaced characters into words, joining the most cohesive bigrams first."""
        bigrams = [first + second for first, second in pairwise(run)]
        cohesions = [self._compute_cohesion(bigram) for bigram in bigrams]
        joined: set[int] = set()
        for index in sorted(range(len(bigrams)), key=lambda index: -cohesions[index]):
            if cohesions[index] >= _MIN_COHESION and not joined & {index - 1, index + 1}:
                joined.add(index)

        words = [run[0]]
        for index, bigram in enumerate(bigrams):
            adjacent = joined & {index - 1, index + 1}
            is_trigram = len(adjacent) == 1 and self._has_similar_frequency(
                bigram, bigrams[min(adjacent)]
            )
            is_negated = words[-1] in _NEGATIONS
            if index in joined or is_negated or (is_trigram and cohesions[index] > 0):
                words[-1] += bigram[1]
            else:
                words.append(bigram[1])
        return words

    def _iter_overlaps(self, run: str) -> Iterator[tuple[str, str]]:
        """Yield (enclosing word, token) for each character of each token in `run`."""
        word_by_index = [word for word in self.segment(run) for _ in word]
        yield from zip(word_by_index, run, strict=True)
        for index in range(len(run) - 1):
            yield word_by_index[index], run[index : index + 2]
            yield word_by_index[index + 1], run[index : index + 2]

    def _compute_cohesion(self, bigram: str) -> float:
        """Return the bigram's document frequency over the geometric mean of its characters'."""
        if bigram[1] in _NEGATIONS or not {bigram, *bigram} <= self._idf.keys():
            return 0.0
        mean_idf = (self._idf[bigram[0]] + self._idf[bigram[1]]) / 2
        return math.exp(mean_idf - self._idf[bigram])

    def _has_similar_frequency(self, token: str, other: str) -> bool:
        difference = self._idf.get(token, math.inf) - self._idf.get(other, -math.inf)
        return abs(difference) < _MAX_IDF_DIFFERENCE


def is_unspaced(word: str) -> bool:
    """Return whether `word` is in a script that has no spaces between words."""
    return bool(_UNSPACED_RUN.fullmatch(word))


def compute_word_attributions(
    groups: list[FeatureGroup],
    segmenters: dict[str, WordSegmenter],
    features: FeatureTable,
    values: Array,
) -> WordAttributions:
    """Regroup the SHAP `values` of `features`, of shape (rows, groups), from tokens to words."""
    whole_columns = [index for index, group in enumerate(groups) if not group.token]
    output_indices = {groups[index]: output for output, index in enumerate(whole_columns)}
    columns, tokens = np.array(groups, object).T
    entries = []
    for column, segmenter in segmenters.items():
        token_indices = np.flatnonzero(columns == column)
        texts = features.categorical[column]
        for row, text in enumerate(texts.broadcast(texts.values, "")):
            nonzero = token_indices[values[row, token_indices] != 0]
            token_values = dict(zip(tokens[nonzero], values[row, nonzero].tolist(), strict=True))
            present, absent = segmenter.sum_by_word(text, token_values)
            for word, value in [*present.items(), *absent.items()]:
                output = output_indices.setdefault(FeatureGroup(column, word), len(output_indices))
                entries.append((row, output, value, word in present))

    word_values = np.zeros((len(values), len(output_indices)))
    word_values[:, : len(whole_columns)] = values[:, whole_columns]
    is_present = np.zeros(word_values.shape, bool)
    for row, output, value, is_in_text in entries:
        word_values[row, output] += value
        is_present[row, output] = is_in_text
    return WordAttributions(list(output_indices), word_values, is_present)
