"""Run by vLLM's Python: METRICS_FILE ACCEPTED_OF_EACH_DRAFT FLAG CONFIG"""

import json
import sys
from dataclasses import fields
from pathlib import Path

from prometheus_client import generate_latest
from vllm.config import SpeculativeConfig
from vllm.engine.arg_utils import EngineArgs
from vllm.v1.spec_decode.metrics import SpecDecodingProm, SpecDecodingStats

path, accepted, flag, config = sys.argv[1:]
assert flag.removeprefix("--").replace("-", "_") in {field.name for field in fields(EngineArgs)}
config = SpeculativeConfig(**json.loads(config))
stats = SpecDecodingStats.new(config.num_speculative_tokens)
for count in json.loads(accepted):
    stats.observe_draft(config.num_speculative_tokens, count)
SpecDecodingProm(config, ["model_name", "engine"], {0: ["model", "0"]}).observe(stats)
Path(path).write_bytes(generate_latest())
