"""Tokenization and TF-IDF encoding."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from pipeline.data.column_types import make_string_column, to_categorical
from pipeline.preprocessing.text import Vocabulary, tokenize


def test_tf_idf_matches_scikit_learn():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{k}" for k in rng.zipf(1.5, 12)) for _ in range(80)]
    reference = TfidfVectorizer(min_df=2, sublinear_tf=True).fit(texts[:60])
    vocabulary = Vocabulary.fit(to_categorical(make_string_column(texts[:60])), 0)
    new_texts = [*texts[60:], "", "unheard of"]
    assert vocabulary.tokens == reference.get_feature_names_out().tolist()
    encoded = vocabulary.encode(to_categorical(make_string_column(new_texts)))
    assert encoded.toarray() == pytest.approx(reference.transform(new_texts).toarray())


@pytest.mark.parametrize(
    ("text", "kmer", "expected"),
    [
        ("यह किताब अच्छी है", 0, ["यह", "किताब", "अच्छी", "है"]),
        ("Good!🔥🎉", 0, ["good", "!", "🔥", "🎉"]),
        ("很好 ok", 0, ["很", "好", "ok", "很好"]),
        ("... -- :)", 0, ["...", "--", ":)"]),
        ("acgt", 3, ["ACG", "CGT"]),
    ],
)
def test_tokenize_splits_words_symbols_and_kmers(text, kmer, expected):
    assert tokenize(text, kmer) == expected


def test_format_1_vocabulary_uses_its_original_tokenizer():
    stored = Vocabulary(tokens=["त", "ब"], idf=np.ones(2), kmer=0)
    assert stored.encode(to_categorical(make_string_column(["किताब"]))).nnz == 2
