"""llama.cpp, Ollama and vLLM's CPU build, as `.ci/servers` installs them, each serving SmolLM2-135M."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from inferlab.architecture.hub import model_folder
from inferlab.client.launch import connect
from inferlab.client.settings import Server
from tiny import SMOLLM

CACHE = Path(
    os.environ.get("INFERLAB_SERVERS")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "inferlab/servers")
)
PROGRAMS = {
    "llama.cpp": shutil.which(os.environ.get("LLAMA_SERVER", "llama-server"))
    or CACHE / "llama.cpp/bin/llama-server",
    "ollama": CACHE / "ollama/bin/ollama",
    "vllm": CACHE / "vllm/bin/vllm",
    "prometheus": CACHE / "prometheus/bin/prometheus",
    "vllm-source": CACHE / "vllm-source/bin/python",
    "sglang-router": CACHE / "sglang-router/bin/python",
    "sglang-source": CACHE / "sglang-source/sglang/srt",
}
VLLM_ENVIRONMENT = (
    "VLLM_NO_USAGE_STATS=1 DO_NOT_TRACK=1 VLLM_HOST_IP=127.0.0.1 GLOO_SOCKET_IFNAME=lo VLLM_CPU_KVCACHE_SPACE=1 "
    "VLLM_CPU_OMP_THREADS_BIND=nobind OMP_NUM_THREADS=1 PYTHONPATH="
).split()


def needs(flavor):
    """Where INFERLAB_SERVERS is set, as in CI, a server that is missing fails its tests."""
    is_optional = "INFERLAB_SERVERS" not in os.environ
    return pytest.mark.skipif(
        is_optional and not Path(PROGRAMS[flavor]).exists(),
        reason=f"{flavor} is not installed; .ci/servers installs it",
    )


def llama_cpp_entry(gguf_path):
    flags = "--host 127.0.0.1 --port {port} -np 8 -c 8192 -t 1".split()
    return {
        "model": "smollm2",
        "flavor": "llama.cpp",
        "launch": [str(PROGRAMS["llama.cpp"]), "-m", str(gguf_path), *flags],
    }


def vllm_entry():
    flags = (
        "--host 127.0.0.1 --port {port} --served-model-name smollm2 --dtype float32 --enforce-eager "
        "--max-model-len 2048 --max-num-seqs 16 --max-num-batched-tokens 256 --enable-prompt-tokens-details"
    ).split()
    command = [str(PROGRAMS["vllm"]), "serve", str(model_folder(SMOLLM, "weights")), *flags]
    return {"model": "smollm2", "flavor": "vllm", "launch": ["env", *VLLM_ENVIRONMENT, *command]}


def ollama_entry(home, *environment):
    variables = ["OLLAMA_HOST=127.0.0.1:{port}", "OLLAMA_NO_CLOUD=1", f"HOME={home}", *environment]
    return {
        "model": "smollm2",
        "flavor": "ollama",
        "launch": ["env", *variables, str(PROGRAMS["ollama"]), "serve"],
    }


async def import_into_ollama(gguf_path, home):
    (home / "Modelfile").write_text(f"FROM {gguf_path}\nPARAMETER num_thread 1\n")
    async with connect(Server(**ollama_entry(home)), home / "import.log") as client:
        environment = {"OLLAMA_HOST": client.server.url.removesuffix("/v1"), "HOME": str(home)}
        command = [PROGRAMS["ollama"], "create", "smollm2", "-f", home / "Modelfile"]
        subprocess.run(command, env=environment, check=True, capture_output=True)
