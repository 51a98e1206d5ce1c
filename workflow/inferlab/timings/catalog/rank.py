"""The kernels that one rank runs in a step, summed into a few curves."""

from collections import Counter, defaultdict

import numpy as np

from inferlab.architecture.gpus import Gpu
from inferlab.architecture.link import Link
from inferlab.architecture.matrix import Matrix
from inferlab.architecture.operators import ACTIVATION_BYTES, AllReduce, Role
from inferlab.architecture.parallelism import Parallelism
from inferlab.architecture.sizing import LayerCache, Sizing
from inferlab.timings.catalog import recurrent
from inferlab.timings.catalog.attention import Heads, attention_families, times_latent_modules
from inferlab.timings.catalog.ceilings import power_hunger, work_ms
from inferlab.timings.catalog.collectives import all_reduce_ms
from inferlab.timings.catalog.curve import Timed, rising
from inferlab.timings.catalog.experts import ExpertLayer, experts_ms
from inferlab.timings.catalog.families import added_kernels, runs_beside_the_experts
from inferlab.timings.catalog.files import Family
from inferlab.timings.catalog.layers import AttentionLayers
from inferlab.timings.catalog.products import TOKENS, has_static_scales, product_ms
from inferlab.timings.catalog.support import computed_in
from inferlab.timings.polyline import Polyline

# Each ends a block, whose ranks then sum their parts, add the residual and take a norm.
BLOCK_ENDS = (Role.ATTENTION_OUTPUT, Role.MLP_DOWN, Role.EXPERTS)
# Passes over a product's outputs by the small kernels after it: RoPE and the cache write, or the activation.
PASSES = {Role.QKV: 2, Role.MLP_UP: 1.5}
BLOCK_END_PASSES = 4
EXPERT_KERNELS = 4  # choosing and sorting the tokens, two products and the sum


class Sum:
    """Times that depend on one size, and the share of them that is estimated."""

    def __init__(self) -> None:
        self._ms, self._estimated_ms = np.full(len(TOKENS), 1e-9), np.zeros(len(TOKENS))

    def add(self, timed: Timed, calls: float) -> None:
        self._ms += calls * timed.ms
        if timed.estimate:
            self._estimated_ms += calls * timed.ms

    def curve(self) -> Polyline:
        return Polyline(TOKENS, rising(self._ms))

    def estimated_ms(self, size: int) -> float:
        return float(np.interp(size, TOKENS, self._estimated_ms) * max(1, size / TOKENS[-1]))


class RankKernels:
    def __init__(
        self,
        gpu: Gpu,
        family: str,
        sizing: Sizing,
        parallelism: Parallelism,
        link: Link | None,
        throttling: float = 0,
    ) -> None:
        """`throttling` is the share by which arithmetic takes longer in a server than it was timed at."""
        self.engine, self._family, self._throttling = gpu.kernels, family, throttling
        self._gpu, self._sizing, self._parallelism, self._link = gpu, sizing, parallelism, link
        self.by_tokens, self.by_logits, self.by_shared_tokens = Sum(), Sum(), Sum()
        """The last is by the tokens of all the data-parallel ranks."""
        self.slow_box = Sum()
        """By tokens: what all-reduces take longer over a plain PCIe link than in the box that was timed."""
        self.attention: list[AttentionLayers] = []
        self.state_ms = 0.0
        """For each sequence: reading and writing its recurrent states."""
        self.layers = len(sizing.layers)
        self.operators = self.layers
        """Those that Python launches in a step with no graph. Each layer's attention is one."""
        self.expert_layers = sum(each.layers for each in sizing.matrices if each.role == Role.EXPERTS)
        self.families: set[Family] = {"gemm", "computescale"} if has_static_scales(gpu) else {"gemm"}
        self._estimated = defaultdict[str, list[str]](list)
        self._hidden = next(each.inputs for each in sizing.matrices if each.role == Role.HEAD)
        for whole, own in zip(sizing.matrices, sizing.on_rank(parallelism), strict=True):
            self._add_matrix(whole, own)
        for layer, count in Counter(sizing.layers).items():
            self._add_layers(layer, count)

    def estimates(self) -> tuple[str, ...]:
        return tuple(
            f"the time of {' and '.join(dict.fromkeys(names))} is {how}"
            for how, names in self._estimated.items()
        )

    def _note(self, name: str, estimate: str | None) -> None:
        if estimate:
            self._estimated[estimate].append(name)

    def _add(self, total: Sum, name: str, timed: Timed, calls: int) -> None:
        total.add(timed, calls)
        self.operators += calls * (EXPERT_KERNELS if name == Role.EXPERTS else 1)
        self._note(name, timed.estimate)

    def _add_matrix(self, whole: Matrix, own: Matrix) -> None:
        gpu, role, parallelism = self._gpu, own.role, self._parallelism
        if role == Role.EXPERTS:
            per_token = self._sizing.experts_per_token or 1
            sizes = whole.inputs, whole.outputs, per_token, whole.experts
            layer = ExpertLayer(whole.precision, *sizes, parallelism.expert_slices(), parallelism.expert)
            timed = experts_ms(gpu, layer, has_static_scales=self._sizing.is_from_modelopt)
            timed = self._throttled(timed, layer.token_flops(), whole.precision)
            self._add(self.by_shared_tokens, role, timed, own.layers)
            self.families.add("moe")
        elif role != Role.EMBEDDING and not (role == Role.KV_EXPANSION and times_latent_modules(gpu)):
            timed = product_ms(gpu, own.inputs, own.outputs, own.precision, own.bits)
            timed = self._throttled(timed, 2 * own.inputs * own.outputs, own.precision)
            if runs_beside_the_experts(gpu, whole, self._sizing.matrices):
                timed = timed._replace(ms=np.maximum(timed.ms - timed.ms[0], 0))
            self._add(self.by_logits if role == Role.HEAD else self.by_tokens, role, timed, own.layers)
        for kernel in added_kernels(gpu, self._family, own, parallelism.tensor):
            if isinstance(kernel, AllReduce):
                self._add_all_reduce(self.by_tokens, kernel, own.layers)
            else:
                self._add(self.by_tokens, role, kernel, own.layers)
        values = BLOCK_END_PASSES * self._hidden if role in BLOCK_ENDS else PASSES.get(role, 0) * own.outputs
        self.by_tokens.add(Timed(work_ms(gpu, 0, TOKENS * values * ACTIVATION_BYTES)), own.layers)
        if role in BLOCK_ENDS:
            # Data-parallel ranks gather their tokens before the experts and scatter the sums after them, which
            # moves as much as an all-reduce.
            is_shared = role == Role.EXPERTS
            if (ranks := parallelism.gpus() if is_shared else parallelism.tensor) > 1:
                total = self.by_shared_tokens if is_shared else self.by_tokens
                self._add_all_reduce(total, AllReduce(self._hidden, ranks), own.layers)

    def _throttled(self, timed: Timed, token_flops: float, precision: str) -> Timed:
        gpu, cores = self._gpu, computed_in(self._gpu, precision)
        arithmetic_ms = np.minimum(timed.ms, work_ms(gpu, TOKENS * token_flops, 0, cores))
        return timed._replace(ms=timed.ms + self._throttling * power_hunger(gpu, cores) * arithmetic_ms)

    def _add_all_reduce(self, total: Sum, operator: AllReduce, calls: int) -> None:
        timed = all_reduce_ms(self._gpu, operator, self._link)
        self._add(total, "all-reduces", timed, calls)
        if timed.estimate:
            return
        self.families.add("custom_allreduce")
        if self._gpu.nvlink_gb_per_s is None:
            plain_ms = all_reduce_ms(self._gpu, operator, Link()).ms
            self.slow_box.add(Timed(np.maximum(plain_ms - timed.ms, 0)), calls)

    def _add_layers(self, layer: LayerCache, count: int) -> None:
        tp, is_latent = self._parallelism.tensor, layer.kind.startswith("latent")
        if layer.state_bytes:
            self.state_ms += count * recurrent.visit_ms(self._gpu, layer.state_bytes / tp)
            timed = recurrent.recurrent_ms(self._gpu, self._family, layer.state_bytes / tp)
            self.families |= {"gdn"} if recurrent.is_timed(self._gpu, self._family) else set()
            self._add(self.by_tokens, "the recurrent layers", timed, count)
        if not layer.kv_heads:
            return
        kv_bits = self._sizing.kv_bits
        heads = Heads(layer.q_heads // tp, -(-layer.kv_heads // tp), layer.head_values, kv_bits, is_latent)
        throttling = self._throttling * power_hunger(self._gpu)
        self.attention.append(layers := AttentionLayers(self._gpu, heads, count, layer.window, throttling))
        self._note("decode attention", layers.decoding.estimate)
        self._note("prefill attention", layers.prefilling.estimate)
        if "indexed" in layer.kind:
            self._note(
                "sparse attention", "that of attending to every token, which is too long at long contexts"
            )
        self.families.update(attention_families(self._gpu, is_latent))
