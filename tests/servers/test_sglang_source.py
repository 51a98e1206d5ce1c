"""Our commands and constants for SGLang, against the source of the catalog's version."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

import inferlab
from inferlab.client.drafts import SGLANG_ROUNDS, SGLANG_VERIFIED
from inferlab.serving.sglang import ALGORITHMS
from plans import ONE_WAY, hardware_of
from real_servers import PROGRAMS, needs

pytestmark = needs("sglang-source")
MOE = "Qwen/Qwen3-30B-A3B"
PLANS = [
    (MOE, {"data_parallel": 4, "expert_parallel": 4, "kv_cache": "fp8", "weights": "fp8", "kv_blocks": 3000}),
    (MOE, {"prefill": {"replicas": 1}, "routing": "llm_d_precise", "kv_offload": {"size_gib": 200}}),
    (
        MOE,
        {"tensor_parallel": 16, "async_scheduling": False, "block_size": 64, "max_num_batched_tokens": 32768},
    ),
    ("Qwen/Qwen3-8B", {"speculation": {"k": 3, "alpha": 0.7, "method": "eagle3"}}),
]


def source(name):
    return (PROGRAMS["sglang-source"] / name).read_text()


@pytest.mark.parametrize(("model", "keys"), PLANS)
def test_every_flag_is_one_of_its_arguments(model, keys):
    arguments = set(re.findall(r"^    (\w+): A\[", source("server_args.py"), re.MULTILINE))
    hardware = hardware_of(model, **ONE_WAY | {"engine": "sglang"} | keys)
    command, prefill_command, _ = hardware.commands_of(hardware.candidates[0])
    flags = {word for word in shlex.split(f"{command} {prefill_command}") if word.startswith("--")}
    assert len(flags) > 8 and {flag[2:].replace("-", "_") for flag in flags} <= arguments


def test_it_knows_each_algorithm_of_speculation():
    assert all(
        name in source("speculative/spec_info.py") + source("server_args.py") for name in ALGORITHMS.values()
    )


def test_the_schedulers_constants_are_its_defaults():
    defaults = dict(re.findall(r"SGLANG_(\w+) = Env(?:Float|Int)\(([\d.]+)\)", source("environ.py")))
    ours = runpy.run_path(
        str(Path(inferlab.__file__).parent / "serving/sglang_scheduler.py")
    )  # compiled, it hides them
    names = {
        "INIT_NEW_TOKEN_RATIO": "FIRST_SHARE",
        "MIN_NEW_TOKEN_RATIO_FACTOR": "LAST_SHARE_FACTOR",
        "NEW_TOKEN_RATIO_DECAY_STEPS": "DECAY_STEPS",
        "RETRACT_DECODE_STEPS": "RETRACTION_TOKENS",
        "CLIP_MAX_NEW_TOKENS_ESTIMATION": "MOST_RESERVED_TOKENS",
    }
    assert [float(defaults[name]) for name in names] == [ours[name] for name in names.values()]


def test_the_counters_of_speculation_have_its_names():
    collector = source("observability/metrics_collector.py")
    assert all(f'name="{names[0]}"' in collector for names in (SGLANG_ROUNDS, SGLANG_VERIFIED))
