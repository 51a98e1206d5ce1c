import hashlib
import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, JsonValue, StringConstraints, model_validator

from inferlab.client.addresses import (
    PORT,
    VARIABLE,
    has_login_or_query,
    is_http_address,
    shown_url,
    usable_url,
)
from inferlab.client.keys import holds_key
from inferlab.engine.settings import SamplerSettings
from inferlab.records.files import sha256
from inferlab.settings import AnyCase, Positive, Settings, Text

EMBEDDED = "embedded"
Flavor = Literal["openai", "vllm", "sglang", "llama.cpp", "ollama", "inferlab"]
# What a study varies. One value for all requests would make every setting a copy of the first.
VARIED_FIELDS = frozenset(
    "model messages stream n seed max_tokens max_completion_tokens num_predict logprobs top_logprobs "
    "repeat_penalty".split()
).union(SamplerSettings.model_fields)
NEEDED_FIELDS = frozenset({"messages", "stream", "max_tokens", "max_completion_tokens"})
# By their endings, since a command also names its model, its log and a file with its key.
SCRIPTS_AND_CONFIGS = (".sh", ".bash", ".py", ".yaml", ".yml", ".json", ".toml", ".jinja")
HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]
Typed = Annotated[str, BeforeValidator(str)]


class Server(Settings):
    """An OpenAI-compatible server."""

    url: Text = "http://127.0.0.1:{port}/v1"
    """The URL up to and including `/v1`. The default needs `launch`, with which `{port}` is a free port. `${NAME}` is
    that environment variable. If the path could hold a key, only its hash is saved or shown."""
    model: Text
    """The model's name on the server."""
    flavor: AnyCase[Flavor] = "openai"
    """The server's software, which decides the sampler fields that are sent and the pages that are read."""
    api_key_env: Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")] | None = None
    """The environment variable that holds the API key. By default no key is sent."""
    launch: Annotated[list[Typed], Field(min_length=1)] | None = None
    """A command that starts the server, as a list of arguments. Each job starts it, waits for it and stops it. By
    default the server must already run."""
    startup_s: Positive = 600.0
    """How long to wait for a launched server to become ready."""
    stall_s: Positive = 120.0
    """A request fails when the server sends nothing for this long."""
    timeout_s: Positive = 1800.0
    """A request fails when it takes this long in total."""
    tokenizer: Text | None = None
    """The model whose tokenizer is used to detect loops in this server's answers. By default `embedded.model`."""
    local: bool | None = None
    """Whether the server runs on this machine, so that its energy can be measured. By default true if it is launched
    or has a loopback address."""
    gpus: list[Text] | None = None
    """The UUIDs of the server's GPUs, from `nvidia-smi -L`, or `[]` for none. By default those on which NVML sees its
    processes."""
    extra_body: dict[str, JsonValue] = {}
    """More fields for every request, such as `chat_template_kwargs: {enable_thinking: false}`."""
    headers: dict[HeaderName, Typed] = {}
    """More HTTP headers. `${NAME}` in a value is that environment variable. Values are never saved or logged."""
    omit: list[Text] = []
    """Request fields, headers and pages that the client should not use, such as `ignore_eos` or `/metrics`."""
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    """The request field that limits the length of the answer."""

    @model_validator(mode="after")
    def _check_address_and_secrets(self) -> Self:
        # One with variables is checked when it is used, since a report needs none of them to be set.
        if not VARIABLE.search(self.url) and not is_http_address(PORT.sub("1", self.url)):
            raise ValueError("url must look like http://127.0.0.1:8000/v1")
        if PORT.search(self.url) and not self.launch:
            raise ValueError("give the server's url, or a launch command")
        typed = self.model_dump(exclude={"headers"})
        if has_login_or_query(self.url) or any(map(holds_key, typed.values())):
            raise ValueError(
                "keep keys out of url, launch and the other settings, which are saved with the results: "
                "put them in the environment, and set api_key_env or write ${NAME} in a header or the url's path"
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

    def shown_url(self) -> str:
        """For messages and stamps: `url` itself may have a key in its path."""
        return shown_url(self.url)

    def stamped(self) -> dict[str, Any]:
        """The settings with no secret. They tell servers apart, and are not enough to reach one."""
        settings = self.model_dump(mode="json") | {"url": self.shown_url()}
        if self.headers:  # a short hash, which tells that one has changed and little else
            settings["headers"] = {
                name: hashlib.sha256(value.encode()).hexdigest()[:4] for name, value in self.headers.items()
            }
        return settings

    def launch_files(self) -> dict[str, str]:
        """The hash of each script or config file that `launch` names, since those may hold its flags."""
        words = {word for argument in self.launch or () for word in re.split(r"[\s=;'\"]+", argument)}
        files = sorted(word for word in words if word.endswith(SCRIPTS_AND_CONFIGS) and os.path.isfile(word))
        return {file: sha256(file)[:16] for file in files}

    def is_local(self) -> bool:
        host = urlsplit(usable_url(self.url)).hostname or ""
        loopback = re.fullmatch(r"localhost|::1|127(\.\d+){3}", host)
        return bool(self.launch or loopback) if self.local is None else self.local


def configured_server(config: Mapping[str, Any], name: str | None) -> Server | None:
    """From the config as it was typed, since a job's spec is stamped and lacks whatever may be secret."""
    if name is None:
        return None
    return Server.model_validate({str(each): entry for each, entry in config["servers"].items()}[name])
