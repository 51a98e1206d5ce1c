"""Short ways to a plan, and to the replay of its option."""

import json

import numpy as np
import pandas as pd

import inferlab
from inferlab.pipeline.config import load_config

MODEL = "Qwen/Qwen3-8B"
LENGTHS = {"prompt_tokens": 200, "output_tokens": 10, "rate_per_s": 5}
ONE_WAY = {"tensor_parallel": 1, "max_num_seqs": 256, "max_num_batched_tokens": 4096}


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
