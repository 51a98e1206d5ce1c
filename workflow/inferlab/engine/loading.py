"""Building a runner from a checkpoint, or from a config alone."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM
from transformers.utils import logging as transformers_logging

from inferlab.architecture.config import read_config
from inferlab.architecture.skeleton import count_parameters
from inferlab.engine.experts import seed_routing
from inferlab.engine.families import require_supported
from inferlab.engine.runner import Runner
from inferlab.errors import InputError
from inferlab.hardware.device import Device
from inferlab.hardware.noise import fill_with_noise


def load_runner(folder: Path, device: Device) -> Runner:
    config = read_config(folder)
    require_supported(config, str(folder))
    if device.is_cuda:
        device.require_room(count_parameters(config) * device.dtype.itemsize, f"The model in {folder}")
    transformers_logging.disable_progress_bar()
    model, loading = AutoModelForCausalLM.from_pretrained(
        folder,
        dtype=device.dtype,
        use_safetensors=True,
        trust_remote_code=False,
        use_kernels=False,  # by default they are code from the Hub, and not what the profile timed
        output_loading_info=True,
    )
    if missing := sorted(loading["missing_keys"]):  # transformers would fill them with noise
        raise InputError(f"The checkpoint in {folder} lacks {len(missing)} weights, such as {missing[0]}.")
    return Runner(model.to(device.torch_device), device)


def load_draft(folder: Path, device: Device) -> Runner:
    """Once its target is loaded."""
    config = read_config(folder)
    require_supported(config, str(folder))
    device.require_room(
        count_parameters(config) * device.dtype.itemsize, f"Beside its target, the draft in {folder}"
    )
    return load_runner(folder, device)


def random_weight(weight: Tensor, config: Any) -> Tensor:
    """Noise with the checkpoint's precision, so that it gets the kernel the real weights would."""
    return fill_with_noise(weight, scale=0.02, precision=config.dtype or torch.float32)


def random_runner(config: Any, device: Device) -> Runner:
    """For timing only: its outputs mean nothing."""
    stored_as = config.dtype
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config, dtype=device.dtype)
    config.dtype = stored_as  # from_config overwrites it
    model.to_empty(device=device.torch_device)
    model.tie_weights()
    for tensor in (*model.parameters(), *model.buffers()):
        if tensor.dim() > 1 and tensor.is_floating_point():
            random_weight(tensor.detach(), config)
        else:
            tensor.detach().fill_(1)
    runner = Runner(model, device)
    if runner.shape.experts:
        seed_routing(runner.network, runner.shape, device)
    return runner
