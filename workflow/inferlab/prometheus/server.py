"""The server that an entry of `timings` names, as the client's settings describe any other."""

from inferlab.client.addresses import VARIABLE, is_http_address
from inferlab.client.keys import holds_key
from inferlab.client.settings import Server
from inferlab.errors import InputError
from inferlab.timings.learned.prometheus import PrometheusSource


def server_of(source: PrometheusSource) -> Server:
    url = source.prometheus
    if not (VARIABLE.search(url) or is_http_address(url)) or holds_key(url):
        raise InputError(
            "prometheus must be a URL such as http://prometheus:9090 with no key in it, or a saved export."
        )
    # Not validated again, since pydantic's message would quote the headers.
    return Server.model_construct(
        url=url, model="prometheus", api_key_env=source.api_key_env, headers=source.headers
    )
