"""Run by the Python that has vLLM's source: takes each command as far towards a start as goes without a GPU.

python vllm_start.py CASES.json ANSWERS.json

vLLM parses the command, validates its config, builds the first rank's model without weights and divides a cache of
the stated size. Only the GPU, its kernels and the other ranks are stand-ins.
"""

# ruff: noqa: E402
import gc
import json
import shlex
import sys
import traceback
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import torch

for kernels in "_C _C_stable_libtorch _moe_C_stable_libtorch".split():
    sys.modules[f"vllm.{kernels}"] = MagicMock()
for kernels in ("_vllm_fa2_C", "_vllm_fa3_C"):
    sys.modules[f"vllm.vllm_flash_attn.{kernels}"] = MagicMock()
sys.modules["kernels"] = None  # the CPU build's is too new for this transformers
sys.modules["vllm.v1.attention.backends.mla.cutlass_mla"] = None  # it takes GPU memory as it is imported
torch.ops._C = torch.library.register_fake = MagicMock()

import vllm.platforms
from vllm.platforms.cuda import CudaPlatformBase
from vllm.platforms.interface import DeviceCapability

GPU = SimpleNamespace(name="h100", capability=90, memory_gib=79, node_gpus=8)


class StatedGpu(CudaPlatformBase):
    device_type = "meta"
    current_device = staticmethod(lambda: "meta")
    device_count = staticmethod(lambda: GPU.node_gpus)
    get_device_capability = staticmethod(lambda device_id=0: DeviceCapability(*divmod(GPU.capability, 10)))
    get_device_name = staticmethod(lambda device_id=0: GPU.name)
    get_device_total_memory = staticmethod(lambda device_id=0: int(GPU.memory_gib * 2**30))
    num_compute_units = staticmethod(lambda device_id=0: 132)


vllm.platforms._current_platform = StatedGpu()

from vllm.config import set_current_vllm_config
from vllm.distributed import parallel_state
from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.entrypoints.openai.cli_args import make_arg_parser, validate_parsed_serve_args
from vllm.model_executor.layers import rotary_embedding
from vllm.model_executor.layers.fused_moe.expert_map_manager import ExpertMapManager
from vllm.model_executor.model_loader.utils import initialize_model
from vllm.model_executor.models import registry
from vllm.usage.usage_lib import UsageContext
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.utils.torch_utils import set_default_torch_dtype
from vllm.v1.attention import selector
from vllm.v1.attention.backend import AttentionCGSupport
from vllm.v1.core import kv_cache_utils
from vllm.v1.worker.gpu_model_runner import GPUModelRunner

registry._run_in_subprocess = lambda inspect: inspect()  # another process would not have the stand-ins
torch.cuda.Stream = torch.cuda.Event = torch.cuda.current_stream = torch.cuda.set_stream = MagicMock()
ExpertMapManager.get_compressed_map_string = lambda self: ""  # a line of the log, from a tensor's values
PARSER = make_arg_parser(FlexibleArgumentParser())


def config_of(command):
    program, verb, *words = shlex.split(command)
    assert (program, verb) == ("vllm", "serve")
    arguments = PARSER.parse_args(words)
    validate_parsed_serve_args(arguments)
    arguments.model = arguments.model_tag
    stated = AsyncEngineArgs.from_cli_args(arguments)
    return stated.create_engine_config(UsageContext.OPENAI_API_SERVER, arguments.headless)


def be_the_first_rank(parallel):
    tensor, data = parallel.tensor_parallel_size, parallel.data_parallel_size
    sizes = {"WORLD": tensor, "TP": tensor, "DP": data, "EP": tensor * data, "PP": 1, "DCP": 1, "PCP": 1}
    for name, size in sizes.items():
        group = MagicMock(world_size=size, rank=0, rank_in_group=0, is_first_rank=True, is_last_rank=True)
        group.device_group.configure_mock(**{"size.return_value": size, "rank.return_value": 0})
        setattr(parallel_state, f"_{name}", group)


def cache_of(config, cache_bytes):
    """In the order of `_initialize_kv_caches` in v1/engine/core.py."""
    StatedGpu.update_block_size_for_backend(config)
    layers = GPUModelRunner.get_kv_cache_spec(SimpleNamespace(vllm_config=config, shared_kv_cache_layers={}))
    (cache,) = kv_cache_utils.get_kv_cache_configs(config, [layers], [cache_bytes])
    config.validate_block_size()
    config.compilation_config.resolve_cudagraph_mode_and_sizes(
        AttentionCGSupport.UNIFORM_BATCH,
        None,
        kv_cache_config=cache,
        max_num_reqs=config.scheduler_config.max_num_seqs,
    )
    return cache


def started(command, cache_bytes):
    config = config_of(command)
    be_the_first_rank(config.parallel_config)
    with set_current_vllm_config(config), set_default_torch_dtype(config.model_config.dtype):
        with torch.device("meta"):
            model = initialize_model(config)
        cache = cache_of(config, cache_bytes)
    scheduler, methods = (
        config.scheduler_config,
        (getattr(each, "quant_method", None) for each in model.modules()),
    )
    return {
        "blocks": cache.num_blocks,
        "block_size": config.cache_config.block_size,
        "max_num_seqs": scheduler.max_num_seqs,
        "scheduled_tokens": scheduler.max_num_scheduled_tokens or scheduler.max_num_batched_tokens,
        "max_model_len": config.model_config.max_model_len,
        "prefix_caching": config.cache_config.enable_prefix_caching,
        "async_scheduling": scheduler.async_scheduling,
        "kv_bits": 8 if config.cache_config.cache_dtype.startswith("fp8") else 16,
        "weights": sum(each.numel() for each in model.parameters()),
        "quantisation": sorted({type(each).__name__ for each in methods if each}),
    }


def answer(case):
    vars(GPU).update(case["gpu"])
    selector._cached_get_attn_backend.cache_clear()
    rotary_embedding._ROPE_DICT.clear()
    try:
        return started(case["command"], case["cache_bytes"])
    except (Exception, SystemExit):
        return {"refusal": traceback.format_exc()}


if __name__ == "__main__":
    gc.freeze()  # or collections would walk all of vLLM's imports, again and again
    cases = json.loads(Path(sys.argv[1]).read_text())
    Path(sys.argv[2]).write_text(json.dumps({name: answer(case) for name, case in cases.items()}))
