"""The text half of CLAP, which turns a query into the vector that steers AudioSep."""

from pathlib import Path

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import RobertaConfig, RobertaModel

from oddear.separate.network import QUERY_SIZE


class TextEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        # Where roberta-base differs from the library's defaults.
        config = RobertaConfig(
            vocab_size=50_265,
            max_position_embeddings=514,
            type_vocab_size=1,
            layer_norm_eps=1e-5,
        )
        self.text_branch = RobertaModel(config)
        self.text_projection = nn.Sequential(
            nn.Linear(config.hidden_size, QUERY_SIZE), nn.ReLU(), nn.Linear(QUERY_SIZE, QUERY_SIZE)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        """`[tokens]` to a unit vector. AudioSep pads to 512 tokens but masks them, to no effect."""
        ids = tokens[None]
        positions = torch.arange(len(tokens))[None] + 2  # RoBERTa counts from past its padding id.
        heard = self.text_branch(ids, position_ids=positions, token_type_ids=torch.zeros_like(ids))
        pooled = heard.pooler_output[0]
        return nn.functional.normalize(self.text_projection(pooled), dim=0)


def tokenize(query: str, tokenizer: Path) -> Tensor:
    return torch.tensor(Tokenizer.from_file(str(tokenizer)).encode(query).ids)
