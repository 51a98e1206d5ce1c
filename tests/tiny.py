"""Tiny random models, and what transformers itself makes of them."""

import itertools

import torch
from scipy import stats
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
SIZES = {
    "vocab_size": 264,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 1024,
    "initializer_range": 0.3,  # sharp enough that a wrong mask changes the tokens
    "bos_token_id": None,
    "eos_token_id": None,
    "pad_token_id": None,
}
GQA = {"num_key_value_heads": 2, "head_dim": 8}
ALTERNATING = {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}
FAMILY_OPTIONS = {
    "llama": GQA | {"attention_bias": True, "mlp_bias": True},
    "mistral": GQA | {"sliding_window": 5},
    "qwen2": GQA | ALTERNATING | {"use_sliding_window": True},
    "qwen3": GQA | {"head_dim": 16},
    "gemma": GQA,
    "gemma2": GQA | ALTERNATING | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 9.0},
    "gemma3_text": GQA | ALTERNATING,
    "gpt2": {"scale_attn_by_inverse_layer_idx": True},
    "gpt_neox": {},
    "gpt_oss": GQA | ALTERNATING | {"num_local_experts": 4, "num_experts_per_tok": 2},
    "granite": GQA | {"logits_scaling": 2.0, "attention_multiplier": 0.5},
    "mixtral": GQA | {"num_local_experts": 4, "sliding_window": 5},
    "olmo2": GQA,
    "phi": GQA,
    "phi3": GQA | {"sliding_window": 5},
    "qwen3_moe": GQA | {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "smollm3": GQA | {"no_rope_layer_interval": 2},
    "starcoder2": GQA | {"sliding_window": 5},
}
CHAT_TEMPLATE = "{% for m in messages %}<{{ m.role }}>{{ m.content }}{% endfor %}<assistant>"


def tiny_config(family="llama", **options):
    return AutoConfig.for_model(family, **SIZES | FAMILY_OPTIONS.get(family, {}) | options)


def tiny_model(family="llama", seed=0, **options):
    torch.manual_seed(seed)
    model = AutoModelForCausalLM.from_config(tiny_config(family, **options), attn_implementation="eager")
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.dim() == 1:  # norms start at one and biases at zero, which would hide mix-ups
                parameter.add_(0.2 * torch.randn_like(parameter))
    return model.eval()


def greedy(model, prompt, count, **options):
    ids = torch.tensor([prompt], device=model.device)
    output = model.generate(
        ids, attention_mask=torch.ones_like(ids), max_new_tokens=count, do_sample=False, **options
    )
    return output[0, len(prompt) :].tolist()


def save_tiny_model(folder, family="llama", seed=0, reverse_tokens=False, chat=True, **options):
    """A model folder with a byte-level tokenizer."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet(), reverse=reverse_tokens)
    backend = Tokenizer(models.BPE({token: i for i, token in enumerate([*alphabet, "<end>"])}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<end>")
    tokenizer.chat_template = CHAT_TEMPLATE if chat else None
    tokenizer.save_pretrained(folder)
    tiny_model(family, seed, **{"eos_token_id": 256} | options).save_pretrained(folder)
    return folder


def chance_of_counts(model, prompt, counts, temperature):
    """Chi-square's p for counts of whole four-token answers, from a vocabulary of four."""
    answers = list(itertools.product(range(4), repeat=4))
    with torch.no_grad():
        logits = model(torch.tensor([[*prompt, *answer] for answer in answers])).logits[:, -5:-1].double()
    chosen = (logits / temperature).log_softmax(-1).gather(2, torch.tensor(answers)[..., None])
    expected = counts.total() * chosen.sum((1, 2)).exp()
    observed, common = torch.tensor([float(counts[answer]) for answer in answers]), expected >= 5
    pooled = [[*cells[common].tolist(), float(cells[~common].sum())] for cells in (observed, expected)]
    return stats.chisquare(*pooled).pvalue
