"""What stops vLLM or changes what it runs: each rule, its source and the versions that it holds for.

Where the releases of one version differ, the stricter stands for it. `tests/vllm_source.py` checks the table against
the source of any release. Files are named as in 0.24, and of later versions only the changes listed here are known.
"""

from enum import Enum

from inferlab.serving.versions import OLDEST_VLLM, Version

_ARGUMENTS, _CONFIG, _MODEL = "engine/arg_utils.py", "config/vllm.py", "config/model.py"
_QUANTIZATION = "model_executor/layers/quantization"


class Rule(Enum):
    """A file of vLLM, words of its code that show the rule, the first version with it and the first without."""

    def __init__(
        self, source: str, words: str, since: Version = OLDEST_VLLM, until: Version | None = None
    ) -> None:
        self.source, self.words, self.since, self.until = source, words, since, until

    def holds(self, version: Version) -> bool:
        return version >= self.since and not self.has_ended(version)

    def has_ended(self, version: Version) -> bool:
        return self.until is not None and version >= self.until

    # Limits.
    LARGE_GPU_DEFAULTS = _ARGUMENTS, '70 * GiB_bytes and "a100" not in device_name', (0, 9)
    LARGEST_GPU_DEFAULTS = _ARGUMENTS, "device_memory >= 160 * GiB_bytes", (0, 28)
    BUDGET_COVERS_SEQUENCES = "config/scheduler.py", "self.max_num_batched_tokens < self.max_num_seqs"
    CONTEXT_WITHIN_THE_MODELS = _MODEL, "max_model_len > derived_max_model_len"
    YARN_EXTENDS_THE_CONTEXT = _MODEL, "derived_max_model_len *= scaling_factor"
    REQUESTED_TOKENS_COUNT = "renderers/params.py", "maximum context length is"
    ONE_REQUEST_FITS = "v1/core/kv_cache_utils.py", "To serve at least one request"
    BLOCKS_OF_16 = "v1/attention/backends/flash_attn.py", "Block size must be a multiple of 16"

    # Pools, offload, and the balancer between data-parallel ranks.
    NIXL_CONNECTOR = "distributed/kv_transfer/kv_connector/factory.py", '"NixlConnector"', (0, 9)
    KV_OFFLOADING = "config/cache.py", "kv_offloading_size", (0, 12)
    BALANCER_ROTATES = "v1/engine/core_client.py", "(self.eng_start_index + 1) % num_engines", (0, 25)
    BALANCER_MINDS_THE_CACHE = "v1/engine/core_client.py", "kv_cache_usage - 0.5", (0, 27)

    # Sparse attention, windows and recurrent layers.
    SPARSE_NEEDS_HOPPER = (
        "v1/attention/backends/mla/flashmla_sparse.py",
        "class FlashMLASparseBackend",
        (0, 11),
    )
    WINDOWS_FREE_BLOCKS = "v1/core/kv_cache_utils.py", "_uniform_page_size(", (0, 10)
    CHUNKS_FREE_BLOCKS = "envs.py", "ATTN_WITH_HYBRID_KV_CACHE: bool = True", (0, 14)
    BLOCK_HOLDS_A_STATE = "platforms/interface.py", "Setting attention block size to", (0, 10)
    STATE_GROUPS_DIVIDE = "model_executor/layers/mamba/mamba_mixer2.py", "num_groups must equal 1"
    BLOCK_FOR_EACH_SEQUENCE = "config/compilation.py", "exceeds available Mamba", (0, 20)
    NO_STATE_CACHING_BY_DEFAULT = _MODEL, "Hybrid models do not support prefix caching", (0, 14), (0, 26)
    STATE_CACHING = "config/cache.py", "user_specified_block_size", (0, 18)
    A_STATE_FOR_EVERY_BLOCK = (
        "model_executor/models/config.py",
        '"all" if model_config.supports',
        (0, 15),
        (0, 28),
    )
    BUDGET_COVERS_A_BLOCK = _CONFIG, "In Mamba cache align mode", (0, 17)

    # Precisions.
    FP8_BLOCKS_DIVIDE = f"{_QUANTIZATION}/fp8.py", "weight quantization block_n"
    FUSED_PARTS_MAY_SHARE_BLOCKS = (
        "model_executor/layers/linear.py",
        "allow_fp8_block_shape_mismatch",
        (0, 14),
    )
    GROUPS_DIVIDE = f"{_QUANTIZATION}/auto_awq.py", "The input size is not aligned with the quantized"
    FP8_BLOCKS_ON_LOADING = "config/quantization.py", "fp8_per_block", (0, 20)
    WEIGHT_ONLY_FP4 = f"{_QUANTIZATION}/utils/marlin_utils_fp4.py", "def apply_fp4_marlin_linear", (0, 9)
    WEIGHT_ONLY_FP8_EXPERTS = f"{_QUANTIZATION}/utils/marlin_utils_fp8.py", "w13_weight", (0, 9)
    MODELOPT_FP8_NEEDS_FP8_CORES = f"{_QUANTIZATION}/modelopt.py", "return 89"
    MODELOPT_MIXED = f"{_QUANTIZATION}/modelopt.py", "MIXED_PRECISION", (0, 17)
    MODELOPT_MIXED_ON_AMPERE = f"{_QUANTIZATION}/modelopt.py", "Turing and up (SM75+)", (0, 24)
    MODELOPT_W4A16 = f"{_QUANTIZATION}/modelopt.py", "W4A16_NVFP4", (0, 21)
    MODELOPT_CANNOT_TIE = f"{_QUANTIZATION}/base_config.py", "Tie layer's weights for the", (0, 24), (0, 25)
    MXFP4 = f"{_QUANTIZATION}/mxfp4.py", "class Mxfp4Config", (0, 11)
    CHECKPOINT_SETS_THE_CACHE = "utils/torch_utils.py", "def resolve_kv_cache_dtype_string", (0, 14)
    # Not in vLLM's source: NVIDIA's collector says so, and its tables of that GPU all but lack such products.
    NO_FP8_BLOCKS_ON_SM120 = "collect_gemm.py of AIConfigurator", "", (0, 24)

    # Checkpoints with more than a language model.
    TEXT_ONLY_BY_LIMITS = "multimodal/registry.py", "running in text-only mode", (0, 11)
    MEDIA_LIMITS_AS_PAIRS = _ARGUMENTS, "type=nullable_kvs", (0, 8), (0, 9)
    LANGUAGE_MODEL_ONLY = _ARGUMENTS, "--language-model-only", (0, 17)
    BUDGET_COVERS_AN_IMAGE = "platforms/cuda.py", "Forcing --disable_chunked_mm_input", (0, 13)
    OWN_CODE_NEEDS_TRUST = "tokenizers/hf.py", "Failed to load the tokenizer. If the tokenizer"

    # Parallelism.
    EXPERTS_OVER_ALL_OR_NONE = _ARGUMENTS, "--enable-expert-parallel"
    DATA_PARALLEL = _ARGUMENTS, "--data-parallel-size", (0, 9)
    DATA_PARALLEL_ON_RAY = _ARGUMENTS, "--data-parallel-backend", (0, 10)
    NODES_BY_FLAGS = _ARGUMENTS, "must be divisible by nnodes", (0, 12)

    # Scheduling and speculative decoding.
    ASYNC_SCHEDULING = _ARGUMENTS, "--async-scheduling", (0, 10)
    ASYNC_BY_DEFAULT = _CONFIG, "Asynchronous scheduling is", (0, 14)
    ASYNC_WITH_HEADS = _CONFIG, "with EAGLE/MTP", (0, 12)
    ASYNC_WITH_DRAFT_MODELS = _CONFIG, "EAGLE/MTP/Draft Model", (0, 16)
    SPECULATION = _ARGUMENTS, "--speculative-config", (0, 9)
    MTP = "config/speculative.py", 'self.method = "mtp"', (0, 11)
    DRAFT_MODELS = "v1/spec_decode/draft_model.py", "class DraftModelProposer", (0, 15)
    SAME_VOCABULARY = "config/speculative.py", "should have the same vocabulary size", (0, 15)
    DRAFTS_TAKE_BUDGET = _CONFIG, "max_num_new_slots_for_drafting", (0, 17)
    RANKS_PADDED_IN_GRAPHS = "v1/worker/dp_utils.py", "_dp_padding", (0, 10)
    GRAPHS_END_WITH_THE_BATCH = _CONFIG, "min(max_num_seqs * ", (0, 10)


# Those whose model asks the output head's quantisation to tie it to the embedding. Rarer ones are not listed.
TIED_BY_THE_HEAD = ("llama", "gemma3_text", "gemma4_text", "falcon_h1", "lfm2", "lfm2_moe")

# The first version with a family's model, by the `model_type` of its language model, and a class that
# `model_executor/models/registry.py` names from then on. Earlier families, and rarer ones, are not listed.
FIRST_WITH_FAMILY = {
    "qwen3": ((0, 9), "Qwen3ForCausalLM"),
    "qwen3_moe": ((0, 9), "Qwen3MoeForCausalLM"),
    "llama4_text": ((0, 9), "Llama4ForConditionalGeneration"),
    "glm4": ((0, 9), "Glm4ForCausalLM"),
    "falcon_h1": ((0, 9), "FalconH1ForCausalLM"),
    "granitemoehybrid": ((0, 9), "GraniteMoeHybridForCausalLM"),
    "glm4_moe": ((0, 10), "Glm4MoeForCausalLM"),
    "ernie4_5_moe": ((0, 10), "Ernie4_5_MoeForCausalLM"),
    "exaone4": ((0, 10), "Exaone4ForCausalLM"),
    "nemotron_h": ((0, 10), "NemotronHForCausalLM"),
    "deepseek_v32": ((0, 11), "DeepseekV32ForCausalLM"),
    "gpt_oss": ((0, 11), "GptOssForCausalLM"),
    "olmo3": ((0, 11), "Olmo3ForCausalLM"),
    "qwen3_next": ((0, 11), "Qwen3NextForCausalLM"),
    "qwen3_vl_text": ((0, 11), "Qwen3VLForConditionalGeneration"),
    "qwen3_vl_moe_text": ((0, 11), "Qwen3VLMoeForConditionalGeneration"),
    "seed_oss": ((0, 11), "SeedOssForCausalLM"),
    "kimi_linear": ((0, 12), "KimiLinearForCausalLM"),
    "minimax_m2": ((0, 12), "MiniMaxM2ForCausalLM"),
    "mimo_v2_flash": ((0, 14), "MiMoV2FlashForCausalLM"),
    "glm4_moe_lite": ((0, 15), "Glm4MoeLiteForCausalLM"),
    "glm_moe_dsa": ((0, 16), "GlmMoeDsaForCausalLM"),
    "qwen3_5_text": ((0, 17), "Qwen3_5ForConditionalGeneration"),
    "qwen3_5_moe_text": ((0, 17), "Qwen3_5MoeForConditionalGeneration"),
    "gemma4_text": ((0, 19), "Gemma4ForCausalLM"),
    "deepseek_v4": ((0, 20), "DeepseekV4ForCausalLM"),
    "minimax_m3_vl_text": ((0, 24), "MiniMaxM3SparseForConditionalGeneration"),
}
