"""Prometheus's range queries over series in memory, and exports of them."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np

LOOKBACK_S, MOST_POINTS = 300, 11_000
_MATCHER = r'(\w+)(=~|=)("(?:[^"\\]|\\.)*")'


def _samples(times_s, values):
    """Quicker than json, for a week of them."""
    return ",".join([f'[{t:.3f},"{v:.12g}"]' for t, v in zip(times_s.tolist(), values.tolist(), strict=True)])


def reply_of(series):
    results = (
        f'{{"metric":{json.dumps(labels)},"values":[{_samples(times_s, values)}]}}'
        for labels, times_s, values in series
        if len(times_s)
    )
    return f'{{"status":"success","data":{{"resultType":"matrix","result":[{",".join(results)}]}}}}'


class MockPrometheus:
    def __init__(self, series, most_samples=50_000_000):
        self.series, self.most_samples = series, most_samples
        self.asked, self.headers = [], []

    def at(self, series, times_s):
        labels, own_s, values = series
        before = np.searchsorted(own_s, times_s, "right") - 1
        is_known = (before >= 0) & (times_s - own_s[before] <= LOOKBACK_S)
        return labels, times_s[is_known], values[before[is_known]]

    def answer(self, path, asked):
        """Its status, headers and body."""
        start_s, end_s, step_s = (float(asked[name]) for name in ("start", "end", "step"))
        selector = re.fullmatch(rf"([\w:]+)(\{{({_MATCHER},?)*\}})?", asked["query"])
        if path != "/api/v1/query_range":
            return 404, {}, "404 page not found"
        if not selector or end_s < start_s or (end_s - start_s) / step_s > MOST_POINTS:
            return 400, {}, json.dumps({"status": "error", "error": "bad query"})
        matchers = [
            (label, json.loads(value) if sign == "=~" else re.escape(json.loads(value)))
            for label, sign, value in re.findall(_MATCHER, selector[2] or "")
        ]
        times_s = np.arange(start_s, end_s + step_s / 1000, step_s)
        found = [
            self.at(each, times_s)
            for each in self.series
            if each[0]["__name__"] == selector[1]
            and all(re.fullmatch(pattern, each[0].get(label, "")) for label, pattern in matchers)
        ]
        if sum(len(each[1]) for each in found) > self.most_samples:
            error = "query processing would load too many samples into memory in query execution"
            return 422, {}, json.dumps({"status": "error", "error": error})
        return 200, {}, reply_of(found)

    @contextmanager
    def running(self):
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                address = urlsplit(self.path)
                mock.asked.append(asked := dict(parse_qsl(address.query)))
                mock.headers.append(self.headers)
                status, headers, body = mock.answer(address.path, asked)
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()
                with suppress(ConnectionError):
                    self.wfile.write(body.encode())

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}"
            finally:
                server.shutdown()
