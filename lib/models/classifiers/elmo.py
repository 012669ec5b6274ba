"""ELMo (Peters et al. 2018) from its official HDF5 weights and options file. The state is reset for each phrase."""

import json
from collections.abc import Sequence
from pathlib import Path

import h5py
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from lib.errors import ModelError

SENTENCE_START, SENTENCE_END, WORD_START, WORD_END, PADDING = range(256, 261)


def find_elmo_files(folder: Path) -> tuple[Path, Path]:
    found = [sorted(folder.glob(pattern)) for pattern in ("*options.json", "*weights.hdf5")]
    if any(len(paths) != 1 for paths in found):
        raise ModelError(f"{folder} must hold one *options.json and one *weights.hdf5 of ELMo")
    return found[0][0], found[1][0]


class Elmo:
    def __init__(self, folder: Path, device: str = "cpu") -> None:
        options, weights = find_elmo_files(folder)
        self.device, self.weights = device, dict[str, Tensor]()

        def keep(name: str, item: object) -> None:
            if isinstance(item, h5py.Dataset):
                self.weights[name] = torch.from_numpy(item[...]).float().to(device)

        try:
            settings = json.loads(options.read_text())
            self.cnn, self.lstm = settings["char_cnn"], settings["lstm"]
            with h5py.File(weights) as stored:
                stored.visititems(keep)
            self.layers([["check"]])
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise ModelError(f"{folder}: the ELMo files cannot be read, or do not fit together ({error!r})") from None

    def _characters(self, word: Sequence[int]) -> list[int]:
        room = self.cnn["max_characters_per_token"] - 2
        return [WORD_START, *word[:room], WORD_END] + [PADDING] * (room - len(word))

    def _tokens(self, characters: Tensor) -> Tensor:
        """(words, characters) to (words, width): convolutions, highway layers and a projection."""
        w, activation = self.weights, getattr(torch, self.cnn["activation"])
        embedded = w["char_embed"][characters].transpose(1, 2)
        filters = range(len(self.cnn["filters"]))
        maps = (F.conv1d(embedded, w[f"CNN/W_cnn_{n}"][0].permute(2, 1, 0), w[f"CNN/b_cnn_{n}"]) for n in filters)
        x = activation(torch.cat([values.amax(2) for values in maps], dim=1))
        for layer in (f"CNN_high_{n}" for n in range(self.cnn["n_highway"])):
            gate = torch.sigmoid(x @ w[f"{layer}/W_carry"] + w[f"{layer}/b_carry"])
            x = gate * torch.relu(x @ w[f"{layer}/W_transform"] + w[f"{layer}/b_transform"]) + (1 - gate) * x
        return x @ w["CNN_proj/W_proj"] + w["CNN_proj/b_proj"]

    def _recur(self, inputs: Tensor, direction: int, layer: int) -> Tensor:
        prefix = f"RNN_{direction}/RNN/MultiRNNCell/Cell{layer}/LSTMCell/"
        gates, bias, projection = (self.weights[prefix + name] for name in ("W_0", "B", "W_P_0"))
        cell, state = (inputs.new_zeros(len(inputs), size) for size in projection.shape)
        cell_clip, state_clip, states = self.lstm["cell_clip"], self.lstm["proj_clip"], []
        for x in inputs.unbind(1):
            enter, candidate, forget, leave = (torch.cat([x, state], dim=1) @ gates + bias).chunk(4, dim=1)
            cell = ((forget + 1).sigmoid() * cell + enter.sigmoid() * candidate.tanh()).clamp(-cell_clip, cell_clip)
            states.append(state := ((leave.sigmoid() * cell.tanh()) @ projection).clamp(-state_clip, state_clip))
        skip = layer > 0 and self.lstm["use_skip_connections"]
        return torch.stack(states, dim=1) + (inputs if skip else 0)

    def layers(self, sentences: Sequence[Sequence[str]]) -> list[Tensor]:
        """For each sentence, (words, layers, 2 x width): the token layer, then each LSTM layer."""
        words = [[[SENTENCE_START], *(w.encode(errors="ignore") for w in s), [SENTENCE_END]] for s in sentences]
        characters = torch.tensor([self._characters(word) for s in words for word in s], device=self.device)
        tokens = self._tokens(characters).split([len(sentence) for sentence in words])
        stacks = []
        for direction, sequences in enumerate((tokens, [sequence.flip(0) for sequence in tokens])):
            stack = [pad_sequence(list(sequences), batch_first=True)]
            for layer in range(self.lstm["n_layers"]):
                stack.append(self._recur(stack[-1], direction, layer))
            stacks.append(torch.stack(stack, dim=2))
        pairs = zip(*stacks, map(len, words), strict=True)
        return [torch.cat([ahead[:size], back[:size].flip(0)], dim=2)[1:-1] for ahead, back, size in pairs]
