"""The peak of torch's memory in the step that vLLM profiles at start-up: `profile_run` in its model runner.

That step has a whole token budget, and then samples for every sequence. What one phase frees, the next reuses.
"""

from inferlab.architecture.matrix import Matrix
from inferlab.architecture.operators import ACTIVATION_BYTES, Role
from inferlab.serving.launch import Launch
from inferlab.serving.versions import Version
from inferlab.serving.vllm_weights import LATENT_ROTARY_VALUES

CUBLAS_WORKSPACE_BYTES = 32 * 2**20
# Beside a layer's widest product live the embeddings, the residual, the norm's result and the block's output.
HIDDEN_COPIES = 4
# A gated MLP holds its two projections and their product.
GATED_SHARE = 1.5

# For each logit: itself in 16 bits, and in 32 bits a copy, its probability and its random draw.
LOGIT_BYTES = 2 + 3 * 4
# Top-k and top-p first sorted the logits: the two copies, the sorted values with their 64-bit indices, and the
# sort's own indices and spare buffers.
SORTED_LOGIT_BYTES, UNSORTED_FROM = 2 + 4 + 12 + 20, (0, 17)
# The kernel that replaced the sort keeps a row of 32-bit logits for each multiprocessor, of which an H100 has 132.
KERNEL_ROWS, KERNEL_LOGIT_BYTES = 132, 4
# Verifying drafts is profiled with two more rows of 16-bit logits for each sequence.
DRAFT_LOGIT_BYTES = 2 * 2

# Expert layers took a step in chunks. This is the size in 0.11; other releases had half or twice that.
EXPERT_CHUNK_TOKENS, UNCHUNKED_FROM = 32_768, (0, 18)
# Latent attention expands this many cached tokens at once, in `attention/mla_attention.py`.
LATENT_CHUNK_TOKENS = 65_536


def output_head(launch: Launch) -> Matrix:
    """Its inputs are the hidden size, and its outputs the vocabulary."""
    return next(matrix for matrix in launch.sizing.matrices if matrix.role == Role.HEAD)


def forward_bytes(launch: Launch, tokens: int) -> float:
    """What a dense layer holds at its widest."""
    others = (Role.EMBEDDING, Role.HEAD, Role.EXPERTS)
    widths = [each.outputs for each in launch.sizing.on_rank(launch.parallelism) if each.role not in others]
    values = GATED_SHARE * max(widths, default=0) + HIDDEN_COPIES * output_head(launch).inputs
    return tokens * values * ACTIVATION_BYTES


def _latent_bytes(launch: Launch) -> float:
    expanded = [
        layer.multi_head_values - layer.q_heads * LATENT_ROTARY_VALUES
        for layer in launch.sizing.layers
        if layer.kind.startswith("latent")
    ]
    return LATENT_CHUNK_TOKENS * max([0, *expanded]) * ACTIVATION_BYTES / launch.parallelism.tensor


def _sampler_bytes(launch: Launch, version: Version) -> float:
    """Every rank gathers the logits of the whole vocabulary."""
    rows = min(launch.max_num_seqs, launch.max_num_batched_tokens)
    each_word = rows * SORTED_LOGIT_BYTES
    if version >= UNSORTED_FROM:
        each_word = rows * LOGIT_BYTES + min(rows, KERNEL_ROWS) * KERNEL_LOGIT_BYTES
    if launch.drafting:
        each_word += rows * DRAFT_LOGIT_BYTES
    return each_word * output_head(launch).outputs


def _compiler_bytes(launch: Launch) -> float:
    """On a first start, torch.compile tunes its kernels on random inputs, one of which is as large as the embedding."""
    head = output_head(launch)
    return head.inputs * head.outputs * ACTIVATION_BYTES / launch.parallelism.tensor


def _expert_bytes(launch: Launch, version: Version) -> float:
    """Two buffers with a row for each expert that a token chose. The ranks of a replica gather their tokens."""
    sizing, tokens = launch.sizing, launch.max_num_batched_tokens * launch.parallelism.data
    if version < UNCHUNKED_FROM:
        tokens = min(tokens, EXPERT_CHUNK_TOKENS)
    widths = [
        max(each.outputs, each.inputs) + max(2 * each.outputs, each.inputs)
        for each in sizing.on_rank(launch.parallelism)
        if each.role == Role.EXPERTS
    ]
    return tokens * (sizing.experts_per_token or 1) * max(widths, default=0) * ACTIVATION_BYTES


def activation_bytes(launch: Launch, version: Version) -> float:
    tokens = launch.max_num_batched_tokens
    hidden_bytes = tokens * output_head(launch).inputs * ACTIVATION_BYTES
    phases = (
        _compiler_bytes(launch) + hidden_bytes,
        forward_bytes(launch, tokens) + _latent_bytes(launch),
        _sampler_bytes(launch, version) + hidden_bytes,
    )
    return max(phases) + _expert_bytes(launch, version) + CUBLAS_WORKSPACE_BYTES
