"""Making a trained network quicker, at the price that it can no longer learn or be saved."""

import re
from itertools import pairwise

from torch import nn
from torch.nn.utils import fuse_conv_bn_weights

from muntin.networks.winograd import WinogradConv, use_winograd


def frozen[Network: nn.Module](network: Network) -> Network:
    """The same network, with batch norm folded into its convolutions, whose filters are transformed only once."""
    use_winograd(network.eval())
    for parent in list(network.modules()):
        for (first, layer), (second, norm) in pairwise(list(parent.named_children())):
            follows = type(parent) is nn.Sequential or re.fullmatch(r"conv(\d) bn\1", f"{first} {second}")
            if follows and type(layer) in (nn.Conv2d, WinogradConv) and type(norm) is nn.BatchNorm2d:
                assert isinstance(layer, nn.Conv2d) and norm.running_mean is not None and norm.running_var is not None
                statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
                layer.weight, layer.bias = fuse_conv_bn_weights(layer.weight, layer.bias, *statistics)
                setattr(parent, second, nn.Identity())
        if isinstance(parent, WinogradConv):
            parent.filters = {}
    return network.requires_grad_(False)
