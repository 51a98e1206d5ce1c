"""The page that says how to apply and check one option's files."""

import re
from collections.abc import Collection

from inferlab.manifests.check_config import REQUEST_LOG, is_checked_from_metrics
from inferlab.manifests.notes import notes_on
from inferlab.manifests.objects import PORT
from inferlab.manifests.option import Option
from inferlab.manifests.routers import router_of, router_service_name

APPLY, CHECK = "apply", "check.yaml"
CHECK_COMMAND = f"inferlab init check && cp {CHECK} check/config/config.yaml && cd check && inferlab run"
_OPERATORS = {"PodMonitor": "the Prometheus operator", "ScaledObject": "KEDA"}
_COMMANDS = {"command": "A replica", "prefill_command": "A prefill replica", "router_command": "The router"}


def _code(text: str) -> str:
    """Its fence is longer than any in the text."""
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}sh\n{text}\n{fence}"


def _applying(option: Option, kinds: Collection[str]) -> list[str]:
    parts = ["## Apply", _code(f"kubectl apply -f {APPLY}/")]
    parts += [f"The {kind} needs {operator}." for kind, operator in _OPERATORS.items() if kind in kinds]
    if "Service" in kinds:
        service = router_service_name(option) if router_of(option) else option.kubernetes.name
        parts.append(f"Clients call `http://{service}.{option.kubernetes.namespace}.svc:{PORT}/v1`.")
    if option.autoscale and option.scales_itself():
        parts.append(f"It scales itself: {option.autoscale.in_words()}.")
        parts.append(
            f"KEDA queries Prometheus at `{option.kubernetes.prometheus}`. If yours is elsewhere, set `prometheus` "
            "under `kubernetes` and plan again, or the fleet will never scale."
        )
        parts.append(
            "The Deployment states no `replicas`, so it starts with one. Before it takes traffic at a busy hour, scale "
            "it up with `kubectl scale`. If it replaces one that stated `replicas`, first remove that field with "
            "`kubectl apply edit-last-applied`, or the fleet shrinks to one."
        )
    return parts


def _planned(option: Option) -> str:
    row = option.row
    replicas = row["replicas"] * (row["mean_gpus"] or row["gpus"]) / row["gpus"]
    return (
        f"The plan estimated {replicas:.3g} replicas on average and {row['replicas']} at most, with "
        f"{row['attainment_pct']:.1f}% of the requests within the latency objectives (SLOs)."
    )


def _checking(option: Option) -> list[str]:
    if is_checked_from_metrics(option):
        purpose = (
            "After an hour of traffic, or better a day, this fits a latency model to the pods' metrics and says "
            "whether the fleet meets the plan's SLOs at its real peak, next to the replicas and the latencies "
            f"that were measured. {_planned(option)} If `prometheus` cannot be reached from where you run it, change "
            "it in the copy."
        )
    else:
        purpose = (
            f"inferlab cannot fit this deployment's metrics. Export its requests as `check/{REQUEST_LOG}`, and this "
            "replays them on the planned fleet, beside the latencies that they really had."
        )
    return ["## Check it against the plan", purpose, _code(CHECK_COMMAND)]


def readme(option: Option, kinds: Collection[str]) -> str:
    """`kinds` are those of the objects that were written."""
    parts = [
        f"# {option.kubernetes.name} on {option.row['gpu']}",
        "inferlab wrote these files from a plan. No such manifest has run on a GPU cluster, so try them under load "
        "before they take real traffic.",
    ]
    if notes := notes_on(option):
        parts += ["## Before you apply", "\n".join(f"- {note}" for note in notes)]
    parts += [*(_applying(option, kinds) if kinds else []), *_checking(option)]
    commands = {title: option.row[column] for column, title in _COMMANDS.items() if option.row[column]}
    parts += ["## The commands that were simulated"] if commands else []
    parts += [f"{title}:\n\n{_code(command)}" for title, command in commands.items()]
    return "\n\n".join(parts) + "\n"
