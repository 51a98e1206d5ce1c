"""Each private or undocumented hook that docs/architecture.md lists. A failure names the code to adapt."""

import inspect
import re
from pkgutil import resolve_name

import pytest
import snakemake.api  # noqa: F401 (snakemake.dag cannot be imported first)
import torch

from inferlab.workflow_root import WORKFLOW_ROOT

FRESHNESS, COMMON = "workflow/rules/freshness.smk", "workflow/rules/common.smk"
PERSISTENCE = "snakemake.persistence:PersistenceBase"
# Where it is, what its source must mention, and who relies on that.
HOOKS = [
    ("snakemake.dag:DAG.check_incomplete", "async def check_incomplete(self)", FRESHNESS),
    ("snakemake.dag:DAG.__init__", "self.forcefiles", FRESHNESS),
    ("snakemake.dag:DAG.__init__", "self.depending", FRESHNESS),
    ("snakemake.dag:DAG.dependencies", "def dependencies", FRESHNESS),
    ("snakemake.dag:DAG.needrun_jobs", "def needrun_jobs", FRESHNESS),
    ("snakemake.dag:DAG.reason", "def reason", FRESHNESS),
    (f"{PERSISTENCE}.params_changed", "job", FRESHNESS),
    (f"{PERSISTENCE}.input_changed", "job", FRESHNESS),
    (f"{PERSISTENCE}.software_stack_changed", "job", FRESHNESS),
    (f"{PERSISTENCE}.incomplete", "async def", FRESHNESS),
    (f"{PERSISTENCE}.cleanup_metadata", "def cleanup_metadata", FRESHNESS),
    ("snakemake.io:_IOFile.apply_wildcards", "(self, wildcards)", COMMON),
    ("transformers.cache_utils:get_layer_types_and_kwargs", "config", "architecture/layers.py"),
    ("transformers.utils:is_scipy_available", "cache", "quick_start.py"),
    ("transformers.utils:is_sklearn_available", "cache", "quick_start.py"),
    ("transformers.utils:is_kernels_available", "cache", "quick_start.py"),
    (
        "transformers.models.qwen3_moe.modeling_qwen3_moe:Qwen3MoeSparseMoeBlock.forward",
        "self.experts(hidden_states_reshaped, selected_experts, routing_weights)",
        "engine/experts.py",
    ),
]
OPERATORS = [
    ("aten._flash_attention_forward", "seqused_k", "engine/varlen.py"),
    ("mkldnn._reorder_linear_weight", "batch_size", "engine/linear.py"),
    ("mkldnn._linear_pointwise", "scalars", "engine/linear.py"),
    ("quantized.linear_prepack_fp16", "Tensor W", "engine/linear.py"),
    ("quantized.linear_dynamic_fp16", "W_prepack", "engine/linear.py"),
]


@pytest.mark.parametrize(("name", "mention", "user"), HOOKS)
def test_a_hook_is_where_it_was(name, mention, user):
    try:
        found = resolve_name(name)
    except (ImportError, AttributeError):
        pytest.fail(f"{name} has moved, and {user} relies on it.")
    assert mention in inspect.getsource(getattr(found, "fget", found)), (
        f"{name} has changed, and {user} relies on it."
    )


@pytest.mark.parametrize(("name", "mention", "user"), OPERATORS)
def test_an_operator_of_torch_is_as_it_was(name, mention, user):
    space, _, operator = name.partition(".")
    found = getattr(getattr(torch.ops, space), operator, None)
    assert found and mention in str(found.default._schema), (
        f"torch.ops.{name} has changed, and {user} relies on it."
    )


def test_the_architecture_page_lists_them_all():
    page = (WORKFLOW_ROOT / "docs/architecture.md").read_text()
    names = {re.split("[.:]", name)[-1] for name, _, _ in [*HOOKS, *OPERATORS]} - {"__init__", "forward"}
    assert {name for name in names if name not in page} == set()
