"""What a log shows of its fleet: the replicas, their routing, and any that is slow."""

from inferlab.report.decision import Grave
from inferlab.report.ledger import Cited, Source
from inferlab.report.section import Column, Section, name_of
from inferlab.report.text import listed
from inferlab.scenario.routing import ROUTED

MOST_NAMED, MOST_LISTED = 3, 24
NOTABLY_BUSIER, NOTABLY_IDLE = 1.1, 0.5
FAILING_PCT, MANY_FAILURES = 50, 0.05


def fleet_evidence(fit: Cited) -> list[str]:
    if not fit.has("replicas") or fit["replicas"] == 1:
        return []
    return [f"The fleet has {fit.number('replicas')} replicas, whose requests are {ROUTED[fit['routing']]}."]


def _named(rows: list[Cited], column: str) -> str:
    names = [f"{row.name('replica')} ({row.number(column)})" for row in rows[:MOST_NAMED]]
    if len(rows) > MOST_NAMED:
        names.append("others")
    return listed(names)


def fleet_weaknesses(fit: Cited, replicas: Source) -> list[Grave]:
    serving, weaknesses = replicas.rows(is_serving=True), []
    if fit.has("changed_at_s"):
        weaknesses.append(
            Grave(
                f"The server's speed changed {fit.number('changed_at_s')} into the log",
                f", as after a restart: at the "
                f"same traffic, its time per output token moved by about {fit.number('change_pct')}. Only the requests "
                "since then show what it carries today.",
            )
        )
    if slow := [row for row in serving if row["slowdown_times"] > 1]:
        weaknesses.append(
            Grave(
                f"Slower than the other replicas: {_named(slow, 'slowdown_times')}",
                ". The latency model is a typical replica's, and simulations of this fleet include the slow ones.",
            )
        )
    if busy := [row for row in serving if row["traffic_times"] > NOTABLY_BUSIER]:
        weaknesses.append(
            Grave(
                f"Sent more requests than the other replicas: {_named(busy, 'traffic_times')}",
                ". A simulation of this fleet routes as unevenly.",
            )
        )
    if idle := [row for row in serving if row["traffic_times"] < NOTABLY_IDLE]:
        weaknesses.append(
            Grave(
                f"Sent far fewer requests than the other replicas: {_named(idle, 'traffic_times')}",
                ". A simulation of this fleet counts each as a replica, and sends it as few.",
            )
        )
    if failing := [row for row in replicas if row["failed_pct"] >= FAILING_PCT]:
        weaknesses.append(Grave(f"Failed most of its requests: {_named(failing, 'failed_pct')}"))
    if fit["failed"] >= MANY_FAILURES * fit["requests"]:
        weaknesses.append(
            Grave(
                f"{fit.number('failed')} of the {fit.number('requests')} requests failed, and the estimates take "
                "them as served"
            )
        )
    return weaknesses


def add_replicas(result: Section, fit: Cited, replicas: Source) -> None:
    columns: dict[str, Column] = {
        "Replica": name_of("replica"),
        "Still serving": lambda row: row.yes_no("is_serving"),
        "Requests served": "requests",
        "Failed": "failed_pct",
        "Traffic relative to a typical replica": "traffic_times",
        "Step time relative to a typical replica": "slowdown_times",
        "Median TTFT": "median_ttft_s",
        "Median TPOT": "median_tpot_s",
    }
    caption = f"The replicas of {fit.name('timings')}, starting with the first to saturate."
    result.add_table(caption, replicas.rows()[:MOST_LISTED], columns)
