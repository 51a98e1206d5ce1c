"""Run by vLLM's Python: makes a scheduler's calls on vLLM's own KVCacheManager, and prints what it answered.

python vllm_blocks.py CALLS.json ANSWERS.json
"""

import json
import sys
from pathlib import Path

import torch
from vllm import SamplingParams
from vllm.utils.hashing import sha256
from vllm.v1.core.kv_cache_manager import KVCacheManager
from vllm.v1.core.kv_cache_utils import get_request_block_hasher, init_none_hash
from vllm.v1.kv_cache_interface import FullAttentionSpec, KVCacheConfig, KVCacheGroupSpec
from vllm.v1.request import Request


def answers(run):
    size = run["block_size"]
    layers = FullAttentionSpec(block_size=size, num_kv_heads=1, head_size=1, dtype=torch.float32)
    config = KVCacheConfig(
        run["blocks"] + 1, [], [KVCacheGroupSpec(["layer"], layers)]
    )  # one is its null block
    manager, hasher = KVCacheManager(config, 10**6, size), get_request_block_hasher(size, sha256)
    requests = [
        Request(str(index), prompt, SamplingParams(max_tokens=10**6), None, None, block_hasher=hasher)
        for index, prompt in enumerate(run["prompts"])
    ]
    for call in run["calls"]:
        request, hit_tokens, fits = requests[call["request"]], 0, True
        while request.num_tokens < call["length"]:
            request.append_output_token_ids(10**6 + call["request"])
        if call["kind"] == "free":
            # vLLM's scheduler asks for slots in every step, which caches a full block. Ours asks only for new blocks.
            manager.cache_blocks(request, call["tokens"])
            manager.free(request)
            request.num_computed_tokens = 0
        else:
            hits, hit_tokens = manager.get_computed_blocks(request) if call["kind"] == "admit" else (None, 0)
            new_tokens = max(
                1, call["tokens"] - request.num_computed_tokens - hit_tokens
            )  # a hit that differs
            fits = manager.allocate_slots(request, new_tokens, hit_tokens, hits) is not None
            if fits:
                request.num_computed_tokens = call["tokens"]
        yield {"hit_tokens": hit_tokens, "fits": fits, "free": manager.block_pool.get_num_free_blocks()}


if __name__ == "__main__":
    init_none_hash(sha256)
    runs = json.loads(Path(sys.argv[1]).read_text())
    Path(sys.argv[2]).write_text(json.dumps([list(answers(run)) for run in runs]))
