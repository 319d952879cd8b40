"""Which design of a paper's network some weights are for. Those of release 0.1.0 name none, and are of the first."""

import torch
from torch import nn

from mmsign.formats.errors import InputError
from mmsign.models.verifier import Arrays

REVISION, FIRST_REVISION = 2, 1
REVISION_KEY = "revision"


def mark_revision(module: nn.Module) -> None:
    """As a buffer, the number goes wherever the weights do."""
    module.register_buffer(REVISION_KEY, torch.tensor([REVISION]))


def is_first_revision(weights: Arrays) -> bool:
    revision = weights[REVISION_KEY].item() if REVISION_KEY in weights else FIRST_REVISION
    if revision > REVISION:
        raise InputError("newer_format", f"this network is of revision {revision}; upgrade mmsign to use it")
    return revision == FIRST_REVISION


def check_trainable(start: Arrays | None) -> None:
    if start and is_first_revision(start):
        message = "this network of release 0.1.0 reads another input, so training cannot go on from it; train a new one"
        raise InputError("wrong_model", message)
