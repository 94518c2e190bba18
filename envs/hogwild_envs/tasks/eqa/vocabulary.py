"""Words and answers by number, with the special tokens where EmbodiedQA has them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

SPECIAL_WORDS = ("<NULL>", "<START>", "<END>", "<UNK>")
NULL, START, END, UNKNOWN = range(len(SPECIAL_WORDS))
QUESTION_BYTES = 128  # of the text in an observation


@dataclass(frozen=True)
class Vocabulary:
    words: tuple[str, ...]
    answers: tuple[str, ...]

    @classmethod
    def of(cls, questions: Iterable[str], answers: Iterable[str]) -> "Vocabulary":
        words = {word for question in questions for word in split_words(question)} - set(SPECIAL_WORDS)
        return cls((*SPECIAL_WORDS, *sorted(words)), tuple(sorted(set(answers))))

    def encode(self, questions: Sequence[str]) -> NDArray[np.int64]:
        """[N, Q]: each question's words, then END, then NULL."""
        rows = [[*(self._numbers.get(word, UNKNOWN) for word in split_words(q)), END] for q in questions]
        tokens = np.full((len(rows), max(map(len, rows), default=1)), NULL)
        for padded, row in zip(tokens, rows, strict=True):
            padded[: len(row)] = row
        return tokens

    def decode(self, tokens: Iterable[int]) -> str:
        return " ".join(self.words[token] for token in tokens if token not in (NULL, START, END)) + "?"

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words)}


def split_words(question: str) -> list[str]:
    return question.replace("?", " ").split()


def as_bytes(texts: Sequence[str], size: int = QUESTION_BYTES) -> NDArray[np.uint8]:
    """[N, size]: UTF-8, cut or padded with zeros."""
    encoded = np.array([text.encode(errors="replace") for text in texts], f"S{size}")
    return encoded.view(np.uint8).reshape(len(texts), size)


def as_text(row: NDArray[np.uint8]) -> str:
    return row.tobytes().rstrip(b"\0").decode(errors="ignore")
