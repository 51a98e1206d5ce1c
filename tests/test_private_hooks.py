"""Each private or undocumented hook that docs/architecture.md lists. A failure names the code to adapt."""

import inspect
import re
from pkgutil import resolve_name

import pytest
import torch

from inferlab.workflow_root import WORKFLOW_ROOT

# Where it is, what its source must mention, and who relies on that.
HOOKS = [
    ("transformers.cache_utils:get_layer_types_and_kwargs", "config", "architecture/layers.py"),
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


def test_the_rule_files_hold_only_rules_and_nothing_reaches_into_snakemake():
    rule_files = [WORKFLOW_ROOT / "Snakefile", *WORKFLOW_ROOT.glob("workflow/rules/*.smk")]
    for path in rule_files:
        assert not re.search(
            r"\b(def|lambda|class|use rule)\b|import snakemake|from snakemake", path.read_text()
        ), path
    sources = [*rule_files, *WORKFLOW_ROOT.glob("workflow/inferlab/**/*.py")]
    used = {
        name for path in sources for name in re.findall(r"(?<![/\w])_?workflow\.([a-z_]+)", path.read_text())
    }
    assert used == {"cores", "dag_settings", "dryrun", "is_main_process", "local_exec"}
    page = (WORKFLOW_ROOT / "docs/architecture.md").read_text()
    assert {name for name in used if name not in page} == set()
