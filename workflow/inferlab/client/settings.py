import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from inferlab.settings import AnyCase, Positive, Settings, Text

EMBEDDED = "embedded"
Flavor = Literal["openai", "vllm", "sglang", "llama.cpp", "ollama", "inferlab"]
SECRET_FLAG = re.compile(r"(--?(api[-_]key|admin[-_]api[-_]key|hf[-_]token|hft)|\w*(KEY|TOKEN))(=.*)?")


class Server(Settings):
    """An OpenAI-compatible server."""

    url: Text = "http://127.0.0.1:{port}/v1"
    """Up to and including `/v1`. With `launch`, `{port}` stands for a free port."""
    model: Text
    """The name that the server knows the model by."""
    flavor: AnyCase[Flavor] = "openai"
    api_key_env: Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")] | None = None
    """The name of the environment variable that holds the API key."""
    launch: Annotated[list[Annotated[str, BeforeValidator(str)]], Field(min_length=1)] | None = None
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
    """UUIDs of the GPUs that it uses, from `nvidia-smi -L`. Not needed on a machine with one."""

    @model_validator(mode="after")
    def _check_address_and_secrets(self) -> Self:
        address = urlsplit(self.url.replace("{port}", "1"))
        if address.scheme not in ("http", "https") or not address.hostname or address.port == 0:
            raise ValueError("url must look like http://127.0.0.1:8000/v1")
        if "{port}" in self.url and not self.launch:
            raise ValueError("give the server's url, or a launch command")
        # Settings are stamped into every table.
        if "@" in address.netloc or address.query or any(map(SECRET_FLAG.fullmatch, self.launch or [])):
            raise ValueError(
                "keep keys out of url and launch: put them in the environment, and set api_key_env"
            )
        return self

    def is_local(self) -> bool:
        loopback = re.fullmatch(r"localhost|::1|127(\.\d+){3}", urlsplit(self.url).hostname or "")
        return bool(self.launch or loopback) if self.local is None else self.local
