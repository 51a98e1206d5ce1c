"""What to do, what it costs and how sure that is, on one page."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import product, zip_longest
from string import ascii_uppercase
from typing import Any, NamedTuple

from inferlab.report.decision import Decision, Grave, Rank
from inferlab.report.section import Exhibit, Section
from inferlab.report.text import listed, markdown_table, plain_text, stated_objectives

MOST_WORDS = 450
"""Beside the table."""
TERMS = {  # by pattern
    "TTFT": "TTFT is the time to first token",
    "TPOT": "TPOT is the time per output token",
    "KV": "the KV cache holds each request's context",
    "replicas?": "a replica is one running copy of the model",
}
LETTERS = [*ascii_uppercase, *map("".join, product(ascii_uppercase, repeat=2))]


class Entry(NamedTuple):
    section: Section
    decision: Decision


def _entries(sections: Mapping[str, Section]) -> list[Entry]:
    """The most important first. Within a rank, each study's first goes before any study's second."""
    by_study = [[Entry(section, each) for each in section.decisions] for section in sections.values()]
    in_turns = (each for turn in zip_longest(*by_study) for each in turn if each)
    ranked = sorted(in_turns, key=lambda entry: entry.decision.brief.rank)
    return [entry for entry in ranked if entry.decision.brief.rank < Rank.DETAIL] or ranked


def lead_figure(sections: Mapping[str, Section]) -> Exhibit | None:
    """That of the verdict. Another study's would seem to be its evidence."""
    if not (entries := _entries(sections)):
        return next(filter(None, (section.figure() for section in sections.values())), None)
    return entries[0].section.figure(entries[0].decision.brief.figure)


def _caveats(decision: Decision) -> dict[str, str]:
    """By their plain text, since two tables may give the same sentence."""
    gists = [f"{each.gist}." for each in decision.weaknesses if isinstance(each, Grave)]
    return {plain_text(text): text for text in [*gists, decision.brief.doubt] if text}


def _terms(page: str, sections: Mapping[str, Section]) -> str:
    text = plain_text(page)
    terms = [meaning for term, meaning in TERMS.items() if re.search(rf"\b{term}\b", text)]
    if "SLO" in text and "(SLOs)" not in text:
        terms.insert(0, "SLOs are latency objectives")
    if found := re.search(r"\bp(\d+(?:\.\d+)?)\b", text):
        percentile, share = found.group(0, 1)
        terms.append(f"`{percentile}` is the latency that `{share}%` of requests stay within")
    sentences = [f"Here {listed(terms)}."] if terms else []
    if re.search(r"\b[Cc]osts? (\d|per|from)", text):
        sentences.append("Costs are in the currency of the GPU prices that were given.")
    if re.search(r"\([^()]*\d[^()]* to [^()]*\d[^()]*\)", text):
        fitted = ", or the range of estimates that fit a server about as well" * ("calibration" in sections)
        sentences.append(f"Brackets hold 95% intervals{fitted}.")
    return " ".join(sentences)


@dataclass(frozen=True)
class _Page:
    sections: Mapping[str, Section]
    shown: Sequence[Entry]
    """The first is the verdict."""
    day: date
    figure: str

    def shared_caveats(self) -> dict[str, str]:
        """The letter of each that several decisions have, so that it stands once."""
        counts = Counter(text for entry in self.shown for text in _caveats(entry.decision))
        return dict(zip((text for text, count in counts.items() if count > 1), LETTERS, strict=False))

    def how_sure(self, decision: Decision) -> str:
        caveats, letters = _caveats(decision), self.shared_caveats()
        sentences = [
            f"*{decision.brief.origin}.*",
            *(caveats[text] for text in caveats if text not in letters),
        ]
        if shared := sorted(letters[text] for text in caveats if text in letters):
            sentences.append(f"See caveat{'s' * (len(shared) > 1)} {listed(shared)}.")
        return " ".join(sentences)

    def verdict(self) -> list[str]:
        decision = self.shown[0].decision
        brief = decision.brief
        facts = {
            "Latency objectives (SLOs)": brief.objectives and f"{stated_objectives(brief.objectives)}.",
            "Workload": decision.subject.workload and f"{decision.subject.workload}.",
            "How sure": self.how_sure(decision),
            "Use": brief.paste and f"{brief.paste}.",
        }
        return [
            f"### {brief.verdict}",
            brief.sentence,
            "\n".join(f"- **{label}:** {fact}" for label, fact in facts.items() if fact),
        ]

    def item(self, decision: Decision, stated: Mapping[str, Any] | None) -> str:
        """`stated` has the SLOs that the page named last."""
        brief, sentences = decision.brief, [decision.brief.sentence]
        if brief.objectives and brief.objectives != stated:
            sentences.append(f"Its SLOs are {stated_objectives(brief.objectives)}.")
        if brief.paste:
            sentences.append(f"Use {brief.paste}.")
        return f"- {' '.join(sentences)} {self.how_sure(decision)}"

    def heading(self, system: str, decisions: Sequence[Decision]) -> str:
        lead = self.shown[0].decision.subject
        which = "" if system == lead.system() else f", for {system}"
        workloads = listed(each.subject.workload for each in decisions if each.subject.workload)
        is_new = workloads and workloads != lead.workload and workloads not in system
        return f"**Other answers{which}**" + (f", with {workloads}:" if is_new else ":")

    def other_answers(self) -> list[str]:
        groups: dict[str, list[Decision]] = {}
        for _, decision in self.shown[1:]:
            groups.setdefault(decision.subject.system(), []).append(decision)
        paragraphs, stated = [], self.shown[0].decision.brief.objectives if self.shown else None
        for system, decisions in groups.items():
            paragraphs.append(self.heading(system, decisions))
            items = []
            for decision in decisions:
                items.append(self.item(decision, stated))
                stated = decision.brief.objectives or stated
            paragraphs.append("\n".join(items))
        if left_out := listed(
            each.section.title.lower() for each in _entries(self.sections)[len(self.shown) :]
        ):
            paragraphs.append(f"More answers follow, under {left_out}.")
        return paragraphs

    def caveats(self) -> list[str]:
        texts = {
            text: each for entry in reversed(self.shown) for text, each in _caveats(entry.decision).items()
        }
        return [f"**Caveat {letter}.** {texts[text]}" for text, letter in self.shared_caveats().items()]

    def markdown(self, with_table: bool = True) -> str:
        if self.shown:
            section, decision = self.shown[0]
            title = f"{section.title}: {decision.subject.system()}"
            table = decision.brief.table if with_table else None
            top = [*self.verdict(), markdown_table(*table) if table else ""]
        else:
            title = listed(section.title for section in self.sections.values()) or "No study"
            top = [section.findings[0] for section in self.sections.values() if section.findings]
        rest = [self.figure, *self.other_answers(), *self.caveats()]
        terms = _terms("\n\n".join([*top, *rest]), self.sections)
        paragraphs = [f"# {title}", f"*{self.day.isoformat()}*", *top, terms and f"*{terms}*", *rest]
        return "\n\n".join(filter(None, paragraphs))


def first_page(sections: Mapping[str, Section], day: date, show: Callable[[Exhibit], str]) -> str:
    """With as many decisions as fit. `show` gives a figure's Markdown."""
    entries, figure = _entries(sections), lead_figure(sections)
    page = _Page(sections, entries[:1], day, show(figure).strip() if figure else "")
    for entry in entries[1:]:
        longer = replace(page, shown=[*page.shown, entry])
        if len(plain_text(longer.markdown(with_table=False)).split()) > MOST_WORDS:
            break
        page = longer
    return page.markdown()
