"""The target, its draft and the prompts, checked and loaded."""

from functools import cached_property
from pathlib import Path

from inferlab.architecture.config import read_config, shape_of
from inferlab.architecture.hub import PinnedModel
from inferlab.engine.families import require_supported
from inferlab.engine.loading import load_draft, load_runner
from inferlab.engine.runner import Runner
from inferlab.engine.sampler import SamplerState
from inferlab.engine.settings import SamplerSettings
from inferlab.engine.tokenizer import Tokenizer, share_with_draft
from inferlab.formats.prompts import Prompt, read_prompts
from inferlab.formats.tool_calls import offered_tools
from inferlab.hardware.device import Device
from inferlab.hardware.job_device import open_job_device
from inferlab.records.job import Job
from inferlab.studies.speculative.settings import Decoding

Model = tuple[str, Path]  # its name in the config, and its files


def encode_prompts(
    models: dict[str, Model], path: str, decoding: Decoding
) -> tuple[Tokenizer, dict[Prompt, list[int]]]:
    """Everything that can be refused without the weights is refused here."""
    prompts, tokenizers = read_prompts(path, decoding.max_prompts, decoding.layout), {}
    for role, (name, folder) in models.items():
        require_supported(read_config(folder), name)
        tokenizers[role] = Tokenizer(folder)
    tokenizer = tokenizers["target"]
    if draft := tokenizers.get("draft"):
        share_with_draft(tokenizer, draft, models["target"][0], models["draft"][0])
    return tokenizer, {
        prompt: tokenizer.encode_prompt(
            prompt.messages(), decoding.max_new_tokens, prompt.where, offered_tools(prompt.chat.options())
        )
        for prompt in prompts
    }


class Bench:
    """A model is loaded when it is first needed, which for a large one takes as long as measuring it."""

    def __init__(self, models: dict[str, Model], path: str, decoding: Decoding, device: Device) -> None:
        self.models, self.decoding, self.device = models, decoding, device
        self.tokenizer, self.prompts = encode_prompts(models, path, decoding)
        self.vocab_size = shape_of(read_config(models["target"][1])).vocab_size
        self._streams = {prompt: index for index, prompt in enumerate(self.prompts)}

    @classmethod
    def of_job(cls, job: Job) -> "Bench":
        pinned = {role: PinnedModel.of(job.read(role)) for role in ("target", "draft") if job.input.get(role)}
        models = {role: (model.model, model.folder()) for role, model in pinned.items()}
        return cls(models, job.input.prompts, job.setting("decoding", Decoding), open_job_device(job))

    @cached_property
    def target(self) -> Runner:
        return load_runner(self.models["target"][1], self.device)

    @cached_property
    def draft(self) -> Runner | None:
        return load_draft(self.models["draft"][1], self.device) if "draft" in self.models else None

    def runners(self) -> dict[str, Runner]:
        return {"target": self.target} | ({"draft": self.draft} if self.draft else {})

    def max_length(self) -> int:
        return max(map(len, self.prompts.values())) + self.decoding.max_new_tokens

    def sampler(self, prompt: Prompt, repeat: int) -> SamplerState:
        # Each prompt has a stream of its own, or all would be lucky and unlucky together.
        seed = self.decoding.seed_of(self._streams[prompt], repeat)
        return SamplerState(
            SamplerSettings(temperature=self.decoding.temperature), self.prompts[prompt], seed
        )
