import pytest
from pydantic import ValidationError

from inferlab.manifests.settings import Kubernetes
from inferlab.settings import describe_mistakes


@pytest.mark.parametrize(
    "address", ["http://me:s3cret@prom:9090", "s3cret@prom", "https://prom/?token=s3cret"]
)
def test_a_login_in_the_address_is_refused_and_not_echoed(address):
    with pytest.raises(ValidationError, match="no login") as refusal:
        Kubernetes(prometheus=address)
    assert "s3cret" not in str(refusal.value) + describe_mistakes(refusal.value)


@pytest.mark.parametrize(
    "keys",
    [
        {"name": "llm|.*"},
        {"name": "a" * 47},
        {"namespace": "chat\n"},
        {"hub_secret": "hf_AToken"},
        {"node_selector": {"a b": "c"}},
        {"timezone": "+01:00"},
    ],
)
def test_what_kubernetes_or_promql_would_misread_is_refused(keys):
    with pytest.raises(ValidationError, match=next(iter(keys))):
        Kubernetes(**keys)
