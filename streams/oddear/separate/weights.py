"""Loads AudioSep's checkpoint strictly: every weight that is used must be there, and no other."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from oddear.embed.checkpoint import read_checkpoint
from oddear.errors import OddearError
from oddear.separate.network import Network
from oddear.separate.text import TextEncoder

_NETWORK = "ss_model."
_TEXT = "query_encoder.model."
_UNUSED = (
    # Constants: the Fourier transforms as convolutions, and the numbers 0 to 513.
    *(f"{_NETWORK}base.{name}." for name in ("stft", "istft")),
    *(f"{_TEXT}text_branch.embeddings.{name}_ids" for name in ("position", "token_type")),
    # The parts of CLAP that encode audio, or serve only to train it.
    *(_TEXT + name for name in ("audio_", "text_transform.", "logit_scale_")),
)


def load_weights(path: Path) -> tuple[Network, TextEncoder]:
    saved = read_checkpoint(path)
    state = saved.get("state_dict") if isinstance(saved, dict) else None
    if not isinstance(state, dict):
        raise OddearError(f"{path} is not an AudioSep checkpoint: it has no state_dict")
    weights = {str(name): value for name, value in state.items()}
    with torch.device("meta"):  # Shapes alone: the checkpoint's own tensors fill them.
        network, encoder = Network(), TextEncoder()
    return _fill(network, weights, _NETWORK, path), _fill(encoder, weights, _TEXT, path)


def _fill[Module: nn.Module](
    module: Module, state: dict[str, Any], prefix: str, path: Path
) -> Module:
    wanted = {prefix + name: value for name, value in module.state_dict().items()}
    given = {n: v for n, v in state.items() if n.startswith(prefix) and not n.startswith(_UNUSED)}
    problems = [f"{name} is missing" for name in wanted if name not in given]
    for name, value in given.items():
        if name not in wanted:
            problems.append(f"{name} is not part of the network")
        elif not isinstance(value, Tensor) or value.shape != wanted[name].shape:
            problems.append(f"{name} is not a tensor of shape {list(wanted[name].shape)}")
    if problems:
        others = f", among {len(problems)} faults" if len(problems) > 1 else ""
        raise OddearError(f"{path} is not an AudioSep checkpoint: {problems[0]}{others}")
    module.load_state_dict({n.removeprefix(prefix): v for n, v in given.items()}, assign=True)
    return module.float().eval().requires_grad_(False)
