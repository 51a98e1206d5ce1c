"""The simulated autoscaler as KEDA's ScaledObject."""

from decimal import Decimal

from inferlab.manifests.metrics import scaling_query
from inferlab.manifests.objects import Object, object_of
from inferlab.manifests.settings import Kubernetes
from inferlab.scenario.autoscale import Autoscale
from inferlab.serving.hpa import RateLimit
from inferlab.serving.scaling import DAY_HOURS

USUAL_TOLERANCE = 0.1


def _in_digits(number: float) -> str:
    return f"{Decimal(repr(number)).normalize():f}"


def _rules(window_s: float, limit: RateLimit, tolerance: float) -> Object:
    policies = [
        {"type": kind, "value": value, "periodSeconds": int(limit.period_s)}
        for kind, value in (("Pods", limit.pods), ("Percent", limit.pct))
        if value
    ]
    rules = {"stabilizationWindowSeconds": int(window_s), "selectPolicy": "Max", "policies": policies}
    return rules if tolerance == USUAL_TOLERANCE else rules | {"tolerance": _in_digits(tolerance)}


def _cron_triggers(minimums: tuple[int, ...], timezone: str) -> list[Object]:
    """One for each stretch of hours with the same minimum."""
    if not minimums:
        return []
    starts = [hour for hour in range(DAY_HOURS) if minimums[hour] != minimums[hour - 1]]
    starts = starts or [0, DAY_HOURS // 2]  # KEDA refuses a stretch that ends when it starts
    return [
        {
            "type": "cron",
            "metadata": {
                "timezone": timezone,
                "start": f"0 {start} * * *",
                "end": f"0 {end} * * *",
                "desiredReplicas": str(minimums[start]),
            },
        }
        for start, end in zip(starts, [*starts[1:], starts[0]], strict=True)
    ]


def scaled_object(autoscale: Autoscale, engine: str, kubernetes: Kubernetes) -> Object:
    assert autoscale.metric and autoscale.target
    own = autoscale.behavior()
    load = {
        "type": "prometheus",
        "metricType": "AverageValue",
        "metadata": {
            "serverAddress": kubernetes.prometheus,
            "query": scaling_query(autoscale.metric, engine, kubernetes),
            "threshold": _in_digits(autoscale.target),
            # No series is then an error, on which the fleet keeps its size. By default it would count as no load.
            "ignoreNullValues": "false",
        },
    }
    behavior = {
        "scaleUp": _rules(own.up_window_s, own.up_limit, own.tolerance),
        "scaleDown": _rules(own.down_window_s, own.down_limit, own.tolerance),
    }
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": kubernetes.name},
        "minReplicaCount": own.min_replicas,
        "maxReplicaCount": own.max_replicas,
        "advanced": {"horizontalPodAutoscalerConfig": {"behavior": behavior}},
        "triggers": [load, *_cron_triggers(autoscale.hourly_minimums(), kubernetes.timezone)],
    }
    return object_of("keda.sh/v1alpha1", "ScaledObject", kubernetes.name, kubernetes, spec=spec)
