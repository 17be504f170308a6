"""The BiLSTM tagger's network, and the vocabulary that turns text into its inputs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from treebank import Sentence

UNKNOWN = 0
BOUNDARY = 1
CHAR_SIZE = 32
WORD_SIZE = 64
WINDOW = 5  # characters that a filter sees at once
TAGGING_BATCH = 64


class Batch(NamedTuple):
    """Sentences as indices into their distinct forms, so that each form is spelt out once."""

    words: Tensor  # form -> word index
    windows: Tensor  # the forms end to end: character -> the character indices around it
    owners: Tensor  # character -> form
    tokens: Tensor  # the sentences end to end: token -> form
    sentence_lengths: list[int]


@dataclass(frozen=True)
class Vocabulary:
    words: dict[str, int]
    chars: dict[str, int]
    tags: list[str]

    @classmethod
    def of(cls, sentences: Sequence[Sentence]) -> "Vocabulary":
        """Words seen once stay unknown, which teaches the network to read the spelling."""
        forms = [form for sentence in sentences for form in sentence.forms]
        words = sorted(word for word, count in Counter(map(str.lower, forms)).items() if count > 1)
        chars = sorted({char for form in forms for char in form})
        return cls(
            words={word: index for index, word in enumerate(words, start=UNKNOWN + 1)},
            chars={char: index for index, char in enumerate(chars, start=BOUNDARY + 1)},
            tags=sorted({tag for sentence in sentences for tag in sentence.tags}),
        )

    def encode(self, sentences: Sequence[Sequence[str]], device: torch.device) -> Batch:
        forms: dict[str, int] = {}
        tokens = [forms.setdefault(form, len(forms)) for words in sentences for form in words]
        margin = [BOUNDARY] * (WINDOW // 2)
        text, starts, owners = list(margin), list[int](), list[int]()
        for index, form in enumerate(forms):
            first = len(text) - len(margin)
            starts += range(first, first + len(form))
            owners += [index] * len(form)
            text += [self.chars.get(char, UNKNOWN) for char in form] + margin
        return Batch(
            words=torch.tensor([self.words.get(f.lower(), UNKNOWN) for f in forms], device=device),
            windows=torch.tensor(text, device=device).unfold(0, WINDOW, 1)[starts],
            owners=torch.tensor(owners, device=device),
            tokens=torch.tensor(tokens, device=device),
            sentence_lengths=[len(words) for words in sentences],
        )


class Network(nn.Module):
    """A character convolution and a word embedding feed a BiLSTM, which scores the tags."""

    def __init__(self, vocabulary: Vocabulary, hidden: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        filters = 2 * hidden
        token_size = WORD_SIZE + filters
        self.char_embedding = nn.Embedding(BOUNDARY + 1 + len(vocabulary.chars), CHAR_SIZE)
        self.char_filters = nn.Linear(WINDOW * CHAR_SIZE, filters)
        self.word_embedding = nn.Embedding(UNKNOWN + 1 + len(vocabulary.words), WORD_SIZE)
        # Two one-way LSTMs on padded input: a two-way one needs packed input, which is slow on CPU.
        self.rightward = nn.LSTM(token_size, hidden)
        self.leftward = nn.LSTM(token_size, hidden)
        self.output = nn.Linear(2 * hidden + token_size, len(vocabulary.tags))
        self.dropout = nn.Dropout(dropout)
        nn.init.normal_(self.word_embedding.weight, std=0.1)

    @property
    def device(self) -> torch.device:
        return self.output.weight.device

    def forward(self, batch: Batch) -> Tensor:
        """Score every tag for every token of the batch."""
        words = self._forget(batch.words[batch.tokens], self.dropout.p / 2)
        tokens = torch.cat([self.word_embedding(words), self._spell(batch)[batch.tokens]], dim=1)
        tokens = self.dropout(tokens)
        lengths = batch.sentence_lengths
        before = _read(self.rightward, tokens, lengths)
        after = _read(self.leftward, tokens.flip(0), lengths[::-1]).flip(0)
        context = self.dropout(torch.cat([before, after], dim=1))
        scores: Tensor = self.output(torch.cat([context, tokens], dim=1))
        return scores

    def tag(self, sentences: Sequence[Sequence[str]]) -> list[list[str]]:
        self.eval()
        tagged: list[list[str]] = []
        for start in range(0, len(sentences), TAGGING_BATCH):
            batch = self.vocabulary.encode(sentences[start : start + TAGGING_BATCH], self.device)
            with torch.no_grad():
                best = self(batch).argmax(dim=1).cpu()
            for row in torch.split(best, batch.sentence_lengths):
                tagged.append([self.vocabulary.tags[index] for index in row.tolist()])
        return tagged

    def _forget(self, indices: Tensor, rate: float) -> Tensor:
        """In training, replace a random share of the indices by the unknown one."""
        if not self.training:
            return indices
        return indices.masked_fill(torch.rand(indices.shape, device=self.device) < rate, UNKNOWN)

    def _spell(self, batch: Batch) -> Tensor:
        """One vector per form: each filter's strongest response to its characters, or zero."""
        windows = self.char_embedding(self._forget(batch.windows, self.dropout.p / 4))
        responses = self.char_filters(windows.flatten(1))
        pooled: Tensor = responses.new_zeros(len(batch.words), responses.shape[1])
        owners = batch.owners[:, None].expand_as(responses)
        return pooled.scatter_reduce(0, owners, responses, "amax")


def _read(lstm: nn.LSTM, tokens: Tensor, lengths: list[int]) -> Tensor:
    """The LSTM's state after each token; `tokens` holds sentences of these lengths end to end."""
    states: Tensor = lstm(pad_sequence(list(torch.split(tokens, lengths))))[0]
    is_token = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    return states.transpose(0, 1)[is_token.to(states.device)]
