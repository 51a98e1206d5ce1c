import hashlib
import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, JsonValue, StringConstraints, model_validator

from inferlab.client.keys import holds_key
from inferlab.engine.settings import SamplerSettings
from inferlab.settings import AnyCase, Positive, Settings, Text

EMBEDDED = "embedded"
Flavor = Literal["openai", "vllm", "sglang", "llama.cpp", "ollama", "inferlab"]
# What a study varies. One value for all requests would make every setting a copy of the first.
VARIED_FIELDS = frozenset(
    "model messages stream n seed max_tokens max_completion_tokens num_predict logprobs top_logprobs "
    "repeat_penalty".split()
).union(SamplerSettings.model_fields)
NEEDED_FIELDS = frozenset({"messages", "stream", "max_tokens", "max_completion_tokens"})
HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]
Typed = Annotated[str, BeforeValidator(str)]


class Server(Settings):
    """An OpenAI-compatible server."""

    url: Text = "http://127.0.0.1:{port}/v1"
    """Up to and including `/v1`. With `launch`, `{port}` stands for a free port."""
    model: Text
    """The name that the server knows the model by."""
    flavor: AnyCase[Flavor] = "openai"
    api_key_env: Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")] | None = None
    """The name of the environment variable that holds the API key."""
    launch: Annotated[list[Typed], Field(min_length=1)] | None = None
    """A command, as a list of arguments, that each job starts, waits for and stops."""
    startup_s: Positive = 600.0
    stall_s: Positive = 120.0
    """A request fails when the server is silent for this long."""
    timeout_s: Positive = 1800.0
    """Or when it takes this long in all."""
    tokenizer: Text | None = None
    """The model whose tokenizer measures loops in this server's text. By default, the embedded one."""
    local: bool | None = None
    """Whether this machine's energy meters see the server. By default, if its address is loopback."""
    gpus: list[Text] | None = None
    """UUIDs of the GPUs that it uses, from `nvidia-smi -L`, or `[]` for none. By default, those on which NVML
    sees its processes."""
    extra_body: dict[str, JsonValue] = {}
    """More fields for every request, such as `chat_template_kwargs: {enable_thinking: false}`."""
    headers: dict[HeaderName, Typed] = {}
    """More headers. `${NAME}` in a value is that environment variable. Values are never stamped or logged."""
    omit: list[Text] = []
    """Fields and headers of the client's own to leave out, such as `ignore_eos` or `stream_options`."""
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"

    @model_validator(mode="after")
    def _check_address_and_secrets(self) -> Self:
        address = urlsplit(self.url.replace("{port}", "1"))
        if address.scheme not in ("http", "https") or not address.hostname or address.port == 0:
            raise ValueError("url must look like http://127.0.0.1:8000/v1")
        if "{port}" in self.url and not self.launch:
            raise ValueError("give the server's url, or a launch command")
        typed = self.model_dump(exclude={"headers"})
        if "@" in address.netloc or address.query or address.fragment or any(map(holds_key, typed.values())):
            raise ValueError(
                "keep keys out of url, launch and the other settings, which are stamped into tables: "
                "put them in the environment, and set api_key_env"
            )
        return self

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        options = self.extra_body.get("options")
        if varied := VARIED_FIELDS.intersection(
            [*self.extra_body, *(options if isinstance(options, dict) else ())]
        ):
            raise ValueError(f"extra_body cannot set {min(varied)}, which each study sets for itself")
        if needed := NEEDED_FIELDS.intersection(self.omit):
            raise ValueError(
                f"omit cannot leave out {min(needed)}; max_tokens_field gives the limit its other name"
            )
        return self

    def stamped(self) -> dict[str, Any]:
        """Settings that were added since format 1 appear only if they are used, so stored tables stay fresh."""
        added = ("extra_body", "headers", "omit", "max_tokens_field")
        unused = {name for name in added if getattr(self, name) == Server.model_fields[name].default}
        settings = self.model_dump(mode="json", exclude=unused)
        if self.headers:  # a short hash, which tells that one has changed and little else
            settings["headers"] = {
                name: hashlib.sha256(value.encode()).hexdigest()[:4] for name, value in self.headers.items()
            }
        return settings

    def is_local(self) -> bool:
        loopback = re.fullmatch(r"localhost|::1|127(\.\d+){3}", urlsplit(self.url).hostname or "")
        return bool(self.launch or loopback) if self.local is None else self.local
