"""The weights of a user's own model: where they are, and a copy that shares none with it."""

import copy
import pickle
from typing import TypeVar

import cloudpickle
from torch import nn

from asr_sr_bench.errors import UserError, require
from asr_sr_bench.models.adapters import Adapter
from asr_sr_bench.models.base import Model

M = TypeVar("M", bound=Model)
_WAY_OUT = "Give one nn.Module that holds all its layers as attributes"


def network_of(model: Model) -> nn.Module:
    """The module whose `state_dict` its user would load: the one that an adapter wraps, or else the model itself.

    >>> network_of(asb.Embedder(torch.nn.Linear(4, 2))).out_features
    2
    """
    if not isinstance(model, Adapter):
        return model
    found = [part for part in (model.f, *model.reached) if isinstance(part, nn.Module) and list(part.parameters())]
    require(len(found) == 1, f"The model uses {len(found)} PyTorch modules with weights, and not one. {_WAY_OUT}.")
    return found[0]


def separate_copy(model: M) -> M:
    """A copy whose weights can change while the model's stay. For example, `student = separate_copy(teacher)`."""
    try:
        other = copy.deepcopy(model)
        if _share_weights(model, other):  # a function is never copied, nor is what it refers to
            other = pickle.loads(cloudpickle.dumps(model))
    except (RuntimeError, TypeError, pickle.PicklingError) as error:
        raise UserError(f"The model cannot be copied ({error}). {_WAY_OUT}, and that copy.deepcopy takes.") from error
    require(
        not _share_weights(model, other),
        f"The model's code refers to its network by a global name, so a copy would share its weights. {_WAY_OUT}.",
    )
    return other


def _share_weights(first: nn.Module, second: nn.Module) -> bool:
    return not set(map(id, first.parameters())).isdisjoint(map(id, second.parameters()))
