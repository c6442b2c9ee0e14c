"""What image and text networks share: loading with no foreign code, and running fast."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from unshortcut._errors import UnshortcutError, listing, require

# These can name code on the hub, which transformers would fetch and run.
_CODE_SETTINGS = ("auto_map", "_implementation", "_implementation_internal", "quantization_config")


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn any library's failure to load or first run a network into one that the user can fix."""
    try:
        yield
    except UnshortcutError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise UnshortcutError(
            f"Cannot use the encoder {name}: {cause or type(error).__name__}. Check that its "
            "files are whole, and that it suits these inputs and any --image-size. A model that "
            "needs code of its own can be passed in Python, as a function."
        ) from error


def transformers_model(config: dict[str, Any], folder: Path | None, **options: Any) -> Any:
    """The headless network in float32: pretrained from `folder`, or else randomly initialised."""
    transformers = require("transformers", "text")
    settings = transformers.AutoConfig.for_model(**_without_code(config))
    options |= {"trust_remote_code": False, "dtype": torch.float32}
    if folder is None:
        return transformers.AutoModel.from_config(settings, **options)
    with _quiet(transformers.logging):
        model, loaded = transformers.AutoModel.from_pretrained(
            folder, config=settings, use_safetensors=True, output_loading_info=True, **options
        )
    unused = ("pooler.dense", "mask_token", "decoder.", "num_batches_tracked")
    if missing := [key for key in loaded["missing_keys"] if not any(u in key for u in unused)]:
        raise ValueError(f"its weights lack {listing(sorted(missing), 3)}")
    return model


def projected(output: Any) -> torch.Tensor:
    """The embedding from a CLIP-like tower, which newer transformers wrap in a record."""
    return output if isinstance(output, torch.Tensor) else output.pooler_output


@contextmanager
def inference(device: str, precision: str) -> Iterator[None]:
    """Products run in `precision`, while sums over layers stay in float32."""
    kind, dtype = device.partition(":")[0], getattr(torch, precision)
    with torch.inference_mode():
        if dtype == torch.float32:
            yield
        else:
            with torch.autocast(kind, dtype):
                yield


def _without_code(config: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_code(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if not key.endswith(_CODE_SETTINGS)
    }


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
