"""What was studied, what to do and what is uncertain, on one page."""

import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

from inferlab.report.decision import Decision, gist
from inferlab.report.section import Section
from inferlab.report.text import listed, plain_text

MOST_WORDS = 450
LATENCIES = {"TTFT": "time to first token (TTFT)", "TPOT": "time per output token (TPOT)"}
TERMS = {"gate": "The gate tests timings' accuracy.", "KV": "The KV cache holds each request's context."}


class Entry(NamedTuple):
    study: str
    decision: Decision


def _doubts(decision: Decision) -> list[str]:
    return list(dict.fromkeys(filter(None, [*map(gist, decision.weaknesses), decision.brief.doubt])))


def _item(decision: Decision, before: Decision | None) -> str:
    brief, doubts = decision.brief, _doubts(decision)
    if len(doubts) > 1 and before and plain_text(" ".join(doubts)) == plain_text(" ".join(_doubts(before))):
        doubts = ["The same doubts apply."]
    paste = f" Use {brief.paste}." if brief.paste else ""
    return f"- {brief.sentence}{paste} *{brief.origin}.* {' '.join(doubts)}".rstrip()


def _groups(entries: Sequence[Entry]) -> list[str]:
    groups: dict[tuple[str, str], list[Decision]] = {}
    for _, decision in entries:
        groups.setdefault(decision.subject[:2], []).append(decision)
    paragraphs = []
    for (model, hardware), decisions in groups.items():
        workloads = listed(each.subject.workload for each in decisions if each.subject.workload)
        paragraphs.append(f"**{model} on {hardware}**" + (f", with {workloads}:" if workloads else ":"))
        paragraphs.append("\n".join(map(_item, decisions, [None, *decisions])))
    return paragraphs


def _page(sections: Mapping[str, Section], shown: Sequence[Entry], figure: str) -> str:
    entries = [Entry(study, each) for study, section in sections.items() for each in section.decisions]
    body = _groups([entry for entry in entries if entry in shown])
    if not entries:
        body = [section.findings[0] for section in sections.values() if section.findings]
    if left_out := listed(sections[entry.study].title.lower() for entry in entries if entry not in shown):
        body.append(f"More decisions follow, under {left_out}.")
    words = set(re.findall(r"\w+", plain_text(" ".join([*body, figure]))))
    latencies = listed(meaning for term, meaning in LATENCIES.items() if term in words)
    terms = [f"Latency is {latencies}."] if latencies else []
    terms += [meaning for term, meaning in TERMS.items() if term in words]
    ranges = "Brackets hold 95% intervals"
    if "calibration" in sections:
        ranges += ", or the range of estimates that fit a server about as well"
    return "\n\n".join(filter(None, ["# inferlab report", " ".join([*terms, f"{ranges}."]), *body, figure]))


def first_page(sections: Mapping[str, Section], figure: str) -> str:
    """Where not all decisions fit, each study's first goes before any study's second."""
    by_study = [[Entry(study, each) for each in section.decisions] for study, section in sections.items()]
    shown: list[Entry] = []
    for entry in (each for turn in zip_longest(*by_study) for each in turn if each):
        if shown and len(plain_text(_page(sections, [*shown, entry], figure)).split()) > MOST_WORDS:
            break
        shown.append(entry)
    return _page(sections, shown, figure)
