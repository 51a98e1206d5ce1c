"""Why a version of vLLM would not start a replica. Each reason ends with what to do."""

from collections.abc import Iterator

from inferlab.architecture.gpus import HOPPER
from inferlab.architecture.matrix import SPLIT_BY_INPUTS, Matrix
from inferlab.architecture.operators import Role
from inferlab.architecture.precision import WEIGHT_ONLY, family_of
from inferlab.serving.launch import Drafting, Launch
from inferlab.serving.start import Start
from inferlab.serving.versions import Version, in_text
from inferlab.serving.vllm_rules import FIRST_WITH_FAMILY, TIED_BY_THE_HEAD, Rule

KERNEL_BLOCK_TOKENS = 16
FP8_CAPABILITY, SM120 = 89, 120


def _lacks(what: str, since: Version, version: Version) -> Iterator[str]:
    if version < since:
        yield f"it has no {what}, so choose engine_version {in_text(since)} or later"


def _async_rule(drafting: Drafting | None) -> Rule | None:
    """From which version a step can be scheduled ahead with that drafter. None for never."""
    if not drafting:
        return Rule.ASYNC_SCHEDULING
    if drafting.is_head():
        return Rule.ASYNC_WITH_HEADS
    return Rule.ASYNC_WITH_DRAFT_MODELS if drafting.method == "draft" else None


def _of_the_model(start: Start, version: Version) -> Iterator[str]:
    for shape in (start.launch.shape, start.draft):
        if shape and shape.family in FIRST_WITH_FAMILY:
            since, _ = FIRST_WITH_FAMILY[shape.family]
            yield from _lacks(f"{shape.family.removesuffix('_text')} models", since, version)
    gpu, is_sparse = start.launch.gpu, any("indexed" in layer.kind for layer in start.launch.sizing.layers)
    if is_sparse and gpu and (gpu.capability or HOPPER) < HOPPER:
        yield f"it has no kernels for sparse attention on {gpu.name}, so choose a Hopper or Blackwell GPU"


def _ties_by_the_head(launch: Launch) -> bool:
    is_tied = any(each.role == Role.HEAD and not each.copies for each in launch.sizing.matrices)
    return is_tied and launch.shape is not None and launch.shape.family in TIED_BY_THE_HEAD


def _of_the_precision(start: Start, version: Version) -> Iterator[str]:
    sizing, gpu = start.launch.sizing, start.launch.gpu
    precisions = {matrix.precision for matrix in sizing.matrices}
    families, capability = set(map(family_of, precisions)), gpu and gpu.capability
    if "mxfp4" in families:
        yield from _lacks("MXFP4 weights", Rule.MXFP4.since, version)
    if sizing.is_from_modelopt and f"nvfp4{WEIGHT_ONLY}" in precisions:
        yield from _lacks("W4A16_NVFP4 weights", Rule.MODELOPT_W4A16.since, version)
    if sizing.is_from_modelopt and {"fp8", "nvfp4"} <= families:
        yield from _lacks("ModelOpt checkpoints of mixed precision", Rule.MODELOPT_MIXED.since, version)
    if (
        sizing.is_from_modelopt
        and _ties_by_the_head(start.launch)
        and Rule.MODELOPT_CANNOT_TIE.holds(version)
    ):
        yield "it fails on a ModelOpt checkpoint whose output head is its embedding, so choose another engine_version"
    if not gpu:
        return
    if "nvfp4" in families and not gpu.fp4_tflop_per_s:
        yield from _lacks("weight-only NVFP4", Rule.WEIGHT_ONLY_FP4.since, version)
        if not capability and gpu.peaks != "stated":
            yield f"its kernels for NVFP4 weights are for NVIDIA's GPUs, so use fp8 or int4 weights on {gpu.name}"
    if "fp8" in families and capability and capability < FP8_CAPABILITY:
        if sizing.experts():
            yield from _lacks("weight-only FP8 experts", Rule.WEIGHT_ONLY_FP8_EXPERTS.since, version)
        is_let_through = "nvfp4" in families and Rule.MODELOPT_MIXED_ON_AMPERE.holds(version)
        if sizing.is_from_modelopt and not is_let_through:
            yield (
                f"it loads ModelOpt's FP8 checkpoints only on GPUs with FP8 cores, which {gpu.name} lacks, so name "
                "the 16-bit checkpoint with fp8 weights"
            )
    if "fp8_block" in precisions and capability == SM120 and Rule.NO_FP8_BLOCKS_ON_SM120.holds(version):
        yield (
            f"it cannot run FP8 with block scales on {gpu.name}, so name the 16-bit checkpoint with fp8 weights, or "
            "an NVFP4 one"
        )


def _cut_widths(whole: Matrix, own: Matrix, launch: Launch, version: Version) -> list[int]:
    """The sides of a rank's matrix that must hold whole groups of scales."""
    is_cut, has_blocks = launch.parallelism.tensor > 1, whole.precision.startswith("fp8_block")
    if whole.role == Role.EXPERTS:
        return [own.outputs] if has_blocks else []
    if whole.role in SPLIT_BY_INPUTS:
        return [own.inputs] if is_cut else []
    is_checked = has_blocks and not Rule.FUSED_PARTS_MAY_SHARE_BLOCKS.holds(version)
    return [own.outputs] if is_checked and own.outputs < whole.outputs else []


def _of_the_scales(start: Start, version: Version) -> Iterator[str]:
    launch = start.launch
    for whole, own in zip(launch.sizing.matrices, launch.sizing.on_rank(launch.parallelism), strict=True):
        for width in _cut_widths(whole, own, launch, version) if whole.group_inputs else ():
            if width % whole.group_inputs:
                is_expert = whole.role == Role.EXPERTS
                remedy = "lower tensor_parallel"
                if is_expert:
                    is_sliced = own.outputs < whole.outputs
                    remedy = (
                        "set expert_parallel to the replica's GPUs" if is_sliced else "choose other weights"
                    )
                yield (
                    f"{'each expert' if is_expert else 'a matrix'} is {width:,} wide on a GPU, which is no multiple "
                    f"of the {whole.group_inputs} weights that share a scale in {whole.precision}, so {remedy}"
                )
                return


def _of_the_parallelism(start: Start, version: Version) -> Iterator[str]:
    way, nodes = start.launch.parallelism, start.launch.nodes()
    if way.expert not in (1, way.gpus()):
        yield f"it divides the experts between all GPUs or none, so set expert_parallel to 1 or {way.gpus()}"
    if way.data > 1:
        rule = Rule.DATA_PARALLEL_ON_RAY if nodes > 1 else Rule.DATA_PARALLEL
        yield from _lacks(f"data parallelism{' across nodes' * (nodes > 1)}", rule.since, version)
    each, left = divmod(way.gpus(), nodes)
    if left or max(each, way.tensor) % min(each, way.tensor):
        yield (
            f"the ranks of TP {way.tensor} × DP {way.data} do not divide evenly between {nodes} nodes, so change "
            "either, or gpus_per_node"
        )


def _of_the_limits(start: Start, version: Version) -> Iterator[str]:
    launch, context = start.launch, start.launch.sizing.max_context
    if launch.max_num_batched_tokens < launch.max_num_seqs:
        yield f"max_num_batched_tokens must be at least max_num_seqs, so raise it to {launch.max_num_seqs:,}"
    if context and start.max_model_len and start.max_model_len > context:
        yield f"max_model_len is beyond the model's context, so lower it to {context:,}"
    if start.paging.stated_block_size % KERNEL_BLOCK_TOKENS:
        yield f"its kernels take blocks of {KERNEL_BLOCK_TOKENS} tokens, so make block_size a multiple of that"


def _of_the_scheduling(start: Start, version: Version) -> Iterator[str]:
    if not start.async_scheduling:
        return
    if rule := _async_rule(drafting := start.launch.drafting):
        yield from _lacks(
            f"asynchronous scheduling{' with this drafter' * bool(drafting)}", rule.since, version
        )
    else:
        yield "it cannot schedule asynchronously with n-gram lookup, so leave async_scheduling out"


def _of_the_drafter(start: Start, version: Version) -> Iterator[str]:
    launch, draft = start.launch, start.draft
    if not launch.drafting:
        return
    method = launch.drafting.method
    rule = {"draft": Rule.DRAFT_MODELS, "mtp": Rule.MTP}.get(method, Rule.SPECULATION)
    yield from _lacks(f"speculative decoding by the method {method}", rule.since, version)
    if method == "mtp" and not launch.sizing.has_mtp_head:
        yield "the checkpoint has no multi-token prediction head, so choose another method of speculation"
    if draft and launch.shape and draft.vocab_size != launch.shape.vocab_size:
        yield (
            f"the draft's vocabulary of {draft.vocab_size:,} tokens must equal the target's "
            f"{launch.shape.vocab_size:,}, so choose a draft of that vocab_size"
        )
    takes_budget = method == "draft" and Rule.DRAFTS_TAKE_BUDGET.holds(version)
    if takes_budget and launch.max_num_batched_tokens == launch.max_num_seqs:
        yield "a draft model takes a token of the budget for each sequence, so raise max_num_batched_tokens"


def _of_the_states(start: Start, version: Version) -> Iterator[str]:
    launch, paging = start.launch, start.paging
    if not launch.sizing.state_bytes():
        return
    if (groups := launch.sizing.state_groups) > 1 and groups % launch.parallelism.tensor:
        yield f"the ranks must divide the {groups} groups of a recurrent layer's heads, so lower tensor_parallel"
    if paging.prefix_caching:
        yield from _lacks("prefix cache for recurrent layers", Rule.STATE_CACHING.since, version)
        if launch.max_num_batched_tokens < paging.block_size:
            yield (
                "a step must hold a whole block of the prefix cache, so raise max_num_batched_tokens to "
                f"{paging.block_size:,}"
            )
    blocks = paging.blocks(start.cache_bytes)
    if blocks and launch.max_num_seqs > blocks and Rule.BLOCK_FOR_EACH_SEQUENCE.holds(version):
        yield (
            f"with recurrent layers, max_num_seqs of {launch.max_num_seqs:,} may not exceed the cache's blocks, so "
            f"lower it to {blocks:,}"
        )


def _of_the_cache(start: Start, version: Version) -> Iterator[str]:
    context = start.max_model_len
    if context and (longest := start.paging.longest_context(start.cache_bytes, context)) < context:
        remedy = f"set max_model_len to {longest:,} or less" if longest else "give it more memory"
        yield f"its KV cache cannot hold one request of {context:,} tokens, so {remedy}"


_CHECKS = (
    _of_the_model,
    _of_the_precision,
    _of_the_parallelism,
    _of_the_drafter,
    _of_the_scheduling,
    _of_the_limits,
    _of_the_scales,
    _of_the_states,
    _of_the_cache,
)


def refusals(start: Start, version: Version) -> list[str]:
    """Those that other flags cannot mend come first."""
    return [reason for check in _CHECKS for reason in check(start, version)]
