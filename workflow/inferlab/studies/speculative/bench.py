"""The target, its proposers and the prompts, checked and loaded."""

from dataclasses import dataclass
from pathlib import Path

from inferlab.architecture.config import read_config
from inferlab.architecture.hub import PinnedModel
from inferlab.engine.families import require_supported
from inferlab.engine.loading import load_draft, load_runner
from inferlab.engine.proposers import DraftModel, PromptLookup
from inferlab.engine.runner import Runner
from inferlab.engine.speculation import Draw, Generation, Proposer, generate
from inferlab.engine.tokenizer import Tokenizer, share_with_draft
from inferlab.formats.prompts import Prompt, read_prompts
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
        prompt: tokenizer.encode_prompt(prompt.messages(), decoding.max_new_tokens, prompt.where)
        for prompt in prompts
    }


@dataclass
class Bench:
    decoding: Decoding
    tokenizer: Tokenizer
    prompts: dict[Prompt, list[int]]
    target: Runner
    draft: DraftModel | None

    @classmethod
    def load(cls, models: dict[str, Model], path: str, decoding: Decoding, device: Device) -> "Bench":
        tokenizer, prompts = encode_prompts(models, path, decoding)
        runners = {"target": load_runner(models["target"][1], device)}
        if "draft" in models:
            runners["draft"] = load_draft(models["draft"][1], device)
        for runner in runners.values():
            runner.reserve(1, max(map(len, prompts.values())) + decoding.max_new_tokens)
        target = runners["target"]
        draft = DraftModel(runners["draft"], target.shape.vocab_size) if "draft" in runners else None
        return cls(decoding, tokenizer, prompts, target, draft)

    @classmethod
    def of_job(cls, job: Job) -> "Bench":
        pinned = {role: PinnedModel.of(job.read(role)) for role in ("target", "draft") if job.input.get(role)}
        models = {role: (model.model, model.folder()) for role, model in pinned.items()}
        return cls.load(models, job.input.prompts, job.setting("decoding", Decoding), open_job_device(job))

    def seed(self, prompt: Prompt, repeat: int) -> int:
        # Each prompt has a stream of its own, or all would be lucky and unlucky together.
        stream = list(self.prompts).index(prompt) * 2**12 + repeat
        return (self.decoding.seed * 1_000_003 + stream) % 2**32

    def draw(self, prompt: Prompt, repeat: int) -> Draw:
        return Draw(self.decoding.temperature, self.seed(prompt, repeat), self.target.device.torch_device)

    def run(
        self, prompt: Prompt, method: str, k: int, repeat: int = 0, tokens: int | None = None
    ) -> Generation:
        proposers: dict[str, Proposer | None] = {
            "baseline": None,
            "draft": self.draft,
            "ngram": PromptLookup(),
        }
        budget = min(tokens or self.decoding.max_new_tokens, self.decoding.max_new_tokens)
        draw, ends = self.draw(prompt, repeat), self.tokenizer.end_ids
        return generate(self.target, self.prompts[prompt], budget, ends, draw, proposers[method], k)
