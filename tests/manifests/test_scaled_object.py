from hypothesis import example, given, settings
from hypothesis import strategies as st

from inferlab.manifests.scaled_object import scaled_object
from inferlab.manifests.settings import Kubernetes
from inferlab.scenario.autoscale import Autoscale
from manifests.written import POLICY


def spec_of(**keys):
    return scaled_object(Autoscale(**POLICY | keys), "vllm", Kubernetes(timezone="Asia/Tokyo"))["spec"]


def test_it_states_the_whole_policy():
    spec = spec_of(
        target=100,
        scale_up_window_s=30,
        scale_down_window_s=600,
        scale_down_limit={"pods": 1, "period_s": 60},
    )
    (trigger,) = spec["triggers"]
    assert (spec["minReplicaCount"], spec["maxReplicaCount"]) == (2, 9)
    assert (trigger["metricType"], trigger["metadata"]["threshold"]) == ("AverageValue", "100")
    assert trigger["metadata"]["ignoreNullValues"] == "false"
    up = [
        {"type": "Pods", "value": 4, "periodSeconds": 15},
        {"type": "Percent", "value": 100, "periodSeconds": 15},
    ]
    down = [{"type": "Pods", "value": 1, "periodSeconds": 60}]
    assert spec["advanced"]["horizontalPodAutoscalerConfig"]["behavior"] == {
        "scaleUp": {"stabilizationWindowSeconds": 30, "selectPolicy": "Max", "policies": up},
        "scaleDown": {"stabilizationWindowSeconds": 600, "selectPolicy": "Max", "policies": down},
    }


def test_an_unusual_tolerance_holds_in_both_directions():
    behavior = spec_of(tolerance=0.05)["advanced"]["horizontalPodAutoscalerConfig"]["behavior"]
    assert [rules["tolerance"] for rules in behavior.values()] == ["0.05", "0.05"]


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.dictionaries(st.integers(0, 23), st.integers(1, 9), min_size=1))
@example({7: 4})
def test_each_hour_has_one_cron_trigger_with_the_simulated_minimum(schedule):
    minimums = {hour: [] for hour in range(24)}
    for trigger in spec_of(schedule=schedule, start_hour=0)["triggers"][1:]:
        own = trigger["metadata"]
        start, end = (int(own[edge].split()[1]) for edge in ("start", "end"))
        assert own["timezone"] == "Asia/Tokyo"
        for later in range((end - start) % 24):
            minimums[(start + later) % 24].append(int(own["desiredReplicas"]))
    assert list(minimums.values()) == [
        [each] for each in Autoscale(schedule=schedule, start_hour=0).hourly_minimums()
    ]
