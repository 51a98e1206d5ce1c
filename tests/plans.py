"""Short ways to a plan, and to the replay of its option."""

import json

import numpy as np
import pandas as pd

import inferlab
from inferlab.architecture.described import describe_model
from inferlab.architecture.gpus import GPUS
from inferlab.pipeline.config import load_config
from inferlab.planning.fleets import demand_of
from inferlab.planning.hardware import Catalog
from inferlab.planning.settings import Plan
from inferlab.scenario.deployment import Deployment
from inferlab.scenario.sources import stated_drafter
from inferlab.timings.catalog.timings import CatalogTimings
from scenarios import scenario_of

MODEL = "Qwen/Qwen3-8B"
LENGTHS = {"prompt_tokens": 200, "output_tokens": 10, "rate_per_s": 5}
ONE_WAY = {"tensor_parallel": 1, "max_num_seqs": 256, "max_num_batched_tokens": 4096}
QWEN2_5 = {
    "model_type": "qwen2",
    "architectures": ["Qwen2ForCausalLM"],
    "dtype": "bfloat16",
    "num_hidden_layers": 28,
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "vocab_size": 152064,
    "max_position_embeddings": 32768,
}
QWEN2_5_DRAFT = QWEN2_5 | {"num_hidden_layers": 24, "hidden_size": 896, "intermediate_size": 4864}
QWEN2_5_DRAFT |= {"num_attention_heads": 14, "num_key_value_heads": 2, "vocab_size": 151936}
YARN = {"rope_scaling": {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}}


def written(folder, fields):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(fields))
    return str(folder)


def planned(**keys):
    return inferlab.plan(**{"model": MODEL, "gpus": {"h100_sxm": {}}} | keys)


def best(**keys):
    return planned(**keys).iloc[0]


def replayed(option, **changes):
    config = json.loads(option["config"])
    load_config(config)
    (timings,), (cell,) = config["timings"].values(), config["replay"]["cells"].values()
    return inferlab.replay(**timings, **cell | changes)


def frame(count, rate_per_s, prompt_tokens, output_tokens, **columns):
    gaps_s = np.random.default_rng(0).exponential(1 / rate_per_s, count)
    lengths = {"prompt_tokens": prompt_tokens, "output_tokens": output_tokens}
    return pd.DataFrame({"arrival_s": np.cumsum(gaps_s)} | lengths | columns)


def hardware_of(model, gpu="h100_sxm", trace=None, **keys):
    """The candidates of a plan before any search, or why there are none."""
    traffic = LENGTHS if trace is None else {"trace": "the trace"}
    plan = Plan(model=str(model), gpus={gpu: {}}, **traffic | keys)
    source = Catalog(*describe_model(model))
    return source.hardware(plan, gpu, demand_of(plan, trace), stated_drafter(plan.speculation))


def commands(model, gpu="h100_sxm", **keys):
    hardware = hardware_of(model, gpu, **ONE_WAY | keys)
    assert not isinstance(hardware, str), hardware
    return [hardware.commands_of(each).command for each in hardware.candidates]


def cell_of(model, gpu="h100_sxm", **keys):
    """As it is asked, whether it would start or not."""
    timings = CatalogTimings(gpu, *describe_model(model), GPUS[gpu])
    return scenario_of(timings, drafter=stated_drafter(Deployment(**keys).speculation), **keys)
