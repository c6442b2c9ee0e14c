"""A file of torch weights, with the name of their timm or torchvision architecture."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import nn

from unshortcut.core.recipe import Hardware
from unshortcut.data.images import ImageInputs
from unshortcut.encoders.loading import Tensors
from unshortcut.models.external.base import Layer, failing_as
from unshortcut.models.external.checkpoints import (
    read_checkpoint,
    replace_tensors,
    weights_in,
    write_checkpoint,
)
from unshortcut.models.external.spec import ExternalSpec
from unshortcut.models.external.torch_module import TorchModel
from unshortcut.utils.errors import UnshortcutError, listing, require, suggestion

_WRAPPED = re.compile(r"^((module|_orig_mod|model|net)\.)+")  # by DataParallel, compile, Lightning


class WeightsModel(TorchModel):
    reads = (ImageInputs,)

    def __init__(self, path: Path, spec: ExternalSpec, hardware: Hardware) -> None:
        weights = weights_in(read_checkpoint(path), path)
        if spec.architecture is None:
            raise UnshortcutError(
                f"{path} holds weights alone. Name their timm or torchvision model, as in "
                "--architecture resnet18. For a network of your own, load them into it in Python, "
                "and pass that."
            )
        self.path, self.saves_as = path, path.suffix
        module, self.keys, library = _fitting_module(spec, weights, path)
        super().__init__(module, spec, hardware)
        self.name = f"{path.name} ({library}'s {spec.architecture.rpartition('/')[2]})"
        self.identify()

    def write(self, layer: Layer, path: Path) -> None:
        content = read_checkpoint(self.path)
        new = {self.keys[name]: tensor for name, tensor in self.tensors(layer).items()}
        replace_tensors(weights_in(content, self.path), new)
        write_checkpoint(content, path, like=self.path)

    def reopened(self, path: Path) -> nn.Module:
        module, weights = self._runnable(self.original), weights_in(read_checkpoint(path), path)
        module.load_state_dict({name: weights[key] for name, key in self.keys.items()})
        return module


def _fitting_module(
    spec: ExternalSpec, weights: Tensors, path: Path
) -> tuple[nn.Module, dict[str, str], str]:
    """The loaded module, the file's key for each of its tensors, and the library's name."""
    faults = []
    for library, build in _builders(spec).items():
        fix = "Check --architecture and any --input-size."
        with failing_as(f"Cannot build {spec.architecture}", fix), torch.random.fork_rng([]):
            module = build(num_classes=1001)
            keys = _keys(module.state_dict(), weights)
            sizes = [
                len(weights[keys[name]])
                for name, tensor in module.state_dict().items()
                if name in keys and tensor.shape[:1] == (1001,)
            ]
            module = build(num_classes=sizes[-1]) if sizes else module
        own = module.state_dict()
        unfit = [
            *(
                f"{name} is missing"
                for name in own
                if name not in keys and "num_batches" not in name
            ),
            *(f"{key} has no place" for key in sorted(weights.keys() - set(keys.values()))),
            *(
                f"{k} has another shape"
                for n, k in keys.items()
                if weights[k].shape != own[n].shape
            ),
        ]
        if not unfit:
            module.load_state_dict({name: weights[key] for name, key in keys.items()})
            return module.eval(), keys, library
        faults.append(unfit)
    nearest = min(faults, key=len)
    raise UnshortcutError(
        f"The weights in {path} do not fit {spec.architecture}: {listing(nearest, 3)}. "
        "Check --architecture. If you changed the network, load it in Python and pass the module."
    )


def _builders(spec: ExternalSpec) -> dict[str, Callable[..., nn.Module]]:
    timm, models = require("timm", "vision"), require("torchvision", "vision").models
    library, _, name = str(spec.architecture).rpartition("/")
    builders: dict[str, Callable[..., nn.Module]] = {}
    if name in models.list_models(models) and library in ("", "torchvision"):
        builders["torchvision"] = partial(models.get_model, name)
    if re.fullmatch(r"[\w.]+", name) and timm.is_model(name) and library in ("", "timm"):
        recorded = timm.get_pretrained_cfg(name.partition(".")[0])
        is_fixed = spec.input_size and recorded and recorded.fixed_input_size
        options = {"img_size": spec.input_size} if is_fixed else {}
        builders["timm"] = partial(timm.create_model, name, **options)
    if not builders:
        known = [*models.list_models(models), *timm.list_models()]
        hint = suggestion(name, known, "Give a name such as resnet18.")
        raise UnshortcutError(f"Neither timm nor torchvision has {spec.architecture!r}. {hint}")
    return builders


def _keys(own: Tensors, weights: Tensors) -> dict[str, str]:
    """A last layer is also found where the user put it behind a dropout, as fc.1 for fc."""
    stored = {_WRAPPED.sub("", key): key for key in weights}
    keys = {name: stored[name] for name in own if name in stored}
    for name in stored.keys() - own.keys():
        plain = re.sub(r"\.\d+\.(weight|bias)$", r".\1", name)
        if plain in own and plain not in keys:
            keys[plain] = stored[name]
    return keys
