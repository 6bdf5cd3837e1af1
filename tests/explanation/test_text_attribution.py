"""Segmentation of Chinese tokens into words."""

from itertools import product

import numpy as np
import pytest

from pipeline.data.column_types import CategoricalColumn
from pipeline.explanation.text_attribution import WordSegmenter
from pipeline.preprocessing.text import Vocabulary

NOUNS = ["房间", "服务", "早餐", "位置", "性价比", "环境"]
ADVERBS = ["很", "非常", "还", "", "也", "真"]
ADJECTIVES = ["不错", "满意", "不满意", "干净", "差", "方便", "一般"]


@pytest.fixture(scope="module")
def segmenter():
    texts = sorted(f"{''.join(words)} wifi" for words in product(NOUNS, ADVERBS, ADJECTIVES))
    return WordSegmenter(Vocabulary.fit(CategoricalColumn(np.arange(len(texts)), texts), kmer=0))


@pytest.mark.parametrize("words", ["房间 很 不错", "性价比 非常 差", "服务 还 不满意", "未 见"])
def test_text_is_segmented_into_words(segmenter, words):
    assert segmenter.segment(words.replace(" ", "")) == words.split()


def test_word_values_preserve_sum_of_token_values(segmenter):
    values = {"错": 4.0, "不": -1.0, "不错": 2.0, "很不": 1.0, "wifi": 0.25, "净": -3.0}
    present, absent = segmenter.sum_by_word("房间很不错 WiFi", values)
    assert present == {"房间": 0, "很": 0.5, "不错": 5.5, "wifi": 0.25}
    assert absent == {"干净": -3}
