"""How Prometheus scrapes a deployment's pods, and the queries that read them."""

from inferlab.manifests.objects import Object, object_of
from inferlab.manifests.option import Option
from inferlab.manifests.settings import Kubernetes
from inferlab.prometheus.names import GAUGES, PREFIXES, RANK_LABELS, spelled

GAUGE_OF = {"running": "running", "waiting": "waiting", "kv_cache": "kv_usage"}
_GENERATED = "[bcdfghjklmnpqrstvwxz2456789]"  # Kubernetes' alphabet for the two suffixes of a pod's name


def pod_monitor(option: Option) -> Object:
    """Unlike a ServiceMonitor, it still scrapes a pod that is draining."""
    names = [pool.name for pool in option.pools()]
    spec = {
        "selector": {"matchExpressions": [{"key": "app", "operator": "In", "values": names}]},
        "podMetricsEndpoints": [
            {"port": "http", "path": "/metrics", "interval": f"{option.timing().scrape_s}s"}
        ],
    }
    kubernetes = option.kubernetes
    monitor = object_of("monitoring.coreos.com/v1", "PodMonitor", kubernetes.name, kubernetes, spec=spec)
    monitor["metadata"]["labels"] |= kubernetes.monitor_labels
    return monitor


def pod_matchers(kubernetes: Kubernetes) -> str:
    """The pods of that Deployment alone, and so not those of its prefill pool, whoever wrote and scrapes it."""
    return f'namespace="{kubernetes.namespace}", pod=~"{kubernetes.name}-{_GENERATED}+-{_GENERATED}{{5}}"'


def scaling_query(metric: str, engine: str, kubernetes: Kubernetes) -> str:
    """The whole fleet's value, as the simulated autoscaler reads it."""
    prefixes = tuple(prefix for prefix in PREFIXES if prefix.startswith(engine)) or PREFIXES
    names = "|".join(spelled(GAUGES[GAUGE_OF[metric]], prefixes))
    # A rank is repeated by a second scrape, by a metric's old name and by SGLang's other GPUs.
    ranks = f'max by (pod, {", ".join(RANK_LABELS)}) ({{__name__=~"{names}", {pod_matchers(kubernetes)}}})'
    return f"sum(avg by (pod) ({ranks}))" if metric == "kv_cache" else f"sum({ranks})"
