"""The exports of gateways and tracers, as layouts."""

from itertools import product

from inferlab.formats.layouts import Layout

NEEDED = ("arrival", "prompt_tokens", "output_tokens")
USAGE_OBJECTS = ("usage_details", "usagedetails", "usage")
"""Langfuse's, newest first."""
HEADERS_TIMES = ("x_envoy_upstream_service_time", "response_duration")
"""Envoy's times to the response's headers, which some servers send with the first token and others before it."""
MOMENTS = {
    "first_token_at": ("completion_start_time", "completionstarttime"),
    "last_token_at": ("end_time", "endtime"),
}
SPANS = "OpenTelemetry"


def _needed(*paths: str) -> dict[str, str]:
    return dict(zip(NEEDED, paths, strict=True))


def _litellm(start: str, *marks: str) -> Layout:
    paths = (start, "prompt_tokens", "completion_tokens")
    generations = r"a?((text_)?completion|responses|anthropic_messages|generate_content(_stream)?)"
    return Layout(
        "LiteLLM",
        _needed(*paths),
        marks=(*paths, *marks),
        optional={
            **MOMENTS,
            "cached_tokens": (
                "cached_tokens",
                "metadata.usage_object.prompt_tokens_details.cached_tokens",
                "metadata.additional_usage_values.prompt_tokens_details.cached_tokens",
                "metadata.additional_usage_values.cache_read_input_tokens",
            ),
            "error": ("metadata.error_information.error_code", "error"),
            "replica": ("replica", "api_base", "model_id"),
            "cache_hit": ("cache_hit",),
            "request_id": ("request_id",),
            "model_group": ("model_group",),
            "caller": ("api_key",),
        },
        not_generated={
            # A request that failed may have no type, or its path.
            "operation": rf"(?!({generations}|.*pass_?through.*|/.*|none|null|)$).*",
            "caller": "litellm-internal-health-check",
        },
    )


def _langfuse(start: str, *lengths: str) -> Layout:
    return Layout(
        "Langfuse",
        _needed(start, *lengths),
        marks=(start, *lengths),
        optional={
            **MOMENTS,
            "cached_tokens": (*(f"{name}.cached" for name in USAGE_OBJECTS), "cached_tokens"),
            "status": ("level", "status", "status_code"),
            "operation": ("type",),
            "model": ("provided_model_name", "providedmodelname", "model"),
            "replica": ("replica", "metadata.replica"),
            "session": ("session_id", "sessionid"),
            "request_id": ("id",),
        },
        not_generated={"operation": "span|event|agent|tool|chain|retriever|evaluator|embedding|guardrail"},
    )


def _envoy(*lengths: str) -> Layout:
    in_ms = {"ttft": ("ttft_ms", "token_latency_ttft", *HEADERS_TIMES), "e2e": ("duration",)}
    return Layout(
        "Envoy AI Gateway",
        _needed("start_time", *lengths),
        marks=("start_time", *lengths),
        optional=in_ms
        | {
            "cached_tokens": ("gen_ai.usage.cached_input_tokens", "llm_cached_input_token", "cached_tokens"),
            "status": ("response_code",),
            "error": ("response_flags",),
            "operation": ("x_envoy_origin_path", "request.path", "path"),
            "model": ("gen_ai.request.model", "genai_model_name", "gen_ai.response.model", "model"),
            "replica": ("replica", "upstream_host"),  # a pod or an instance would be the gateway's own
        },
        units=dict.fromkeys((*in_ms["ttft"], *in_ms["e2e"]), "ms"),
    )


def _spans(prompt: str, output: str) -> Layout:
    paths = ("start_time", f"attributes.gen_ai.usage.{prompt}", f"attributes.gen_ai.usage.{output}")
    ttft, e2e = (f"attributes.gen_ai.latency.{name}" for name in ("time_to_first_token", "e2e"))
    return Layout(
        SPANS,
        _needed(*paths),
        marks=paths,
        optional={
            "ttft": (ttft,),
            "e2e": (e2e,),
            "status": ("status.status_code",),
            "operation": ("name",),
            # vLLM names no model, so only the service tells two deployments with one collector apart.
            "model": (
                "attributes.gen_ai.response.model",
                "attributes.gen_ai.request.model",
                "resource.attributes.service.name",
            ),
            "replica": tuple(
                f"resource.attributes.{name}"
                for name in ("k8s.pod.name", "k8s.pod.uid", "service.instance.id", "host.name")
            ),
            "request_id": ("context.span_id",),
        },
        units={ttft: "s", e2e: "s"},
        not_generated={
            "operation": "(?!(llm_request|)$).*"
        },  # a client's span of the same request counts no more
    )


LANGFUSE_LENGTHS = (
    *((f"{name}.input", f"{name}.output") for name in USAGE_OBJECTS),
    ("inputusage", "outputusage"),
    ("prompttokens", "completiontokens"),
)
EXPORTS = (
    _litellm("starttime"),
    _litellm("start_time", "call_type"),
    *(
        _langfuse(start, *lengths)
        for start, lengths in product(("start_time", "starttime"), LANGFUSE_LENGTHS)
    ),
    _envoy("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"),
    _envoy("genai_tokens_input", "genai_tokens_output"),
    _envoy("llm_input_token", "llm_output_token"),
    _spans("prompt_tokens", "completion_tokens"),
    _spans("input_tokens", "output_tokens"),
)
