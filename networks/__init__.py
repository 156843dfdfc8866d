"""Plain torch networks and losses."""

from torch import Tensor

Tensors = dict[str, Tensor]
