import random
from datetime import date

from matplotlib.figure import Figure

from inferlab.report.decision import Brief, Decision, Grave, Origin, Rank, Subject, Table
from inferlab.report.first_page import first_page
from inferlab.report.section import Section
from inferlab.report.text import plain_text
from inferlab.scenario.objectives import Objectives

P99 = Objectives(attainment_pct=99).model_dump()


def decision(name, *weaknesses, words=3, **brief):
    return Decision(
        question=f"Is {name} so?",
        subject=Subject("`Qwen3`", "`H100`", "`monday.csv`"),
        brief=Brief(f"{name} is{' so' * words}.", Origin.ESTIMATED, verdict=f"Order {name}", **brief),
        answer="Yes.",
        evidence=[],
        weaknesses=weaknesses,
        rests_on=[],
    )


def page_of(**by_study):
    sections = {name: Section(name.title(), "", decisions) for name, decisions in by_study.items()}
    for name, section in sections.items():
        section.add_figure(name, "", Figure())
        section.add_figure(f"other-{name}", "", Figure())
    return first_page(sections, date(2026, 3, 4), lambda exhibit: f"![Figure]({exhibit.figure_name}.png)")


def test_it_leads_with_the_subject_the_date_and_the_verdict():
    table = Table(["GPU", "Cost"], [["`a|b`", "sixty"]])
    page = page_of(plan=[decision("many", objectives=P99, table=table, figure="other-plan")])
    assert page.startswith("# Plan: `Qwen3` on `H100`\n\n*2026-03-04*\n\n### Order many\n\nmany is so")
    assert "(SLOs):** `TTFT ≤ 2 s and TPOT ≤ 0.1 s for 99% of requests`" in page
    assert "| GPU | Cost |\n|---|---|\n| `a\\|b` | sixty |" in page
    assert page.count("![") == page.count("other-plan.png") == page.count("time to first token") == 1


def test_what_fails_today_comes_before_what_to_order_and_brings_its_own_figure():
    page = page_of(
        plan=[decision("fleet", rank=Rank.ORDER, objectives=P99)],
        replay=[decision("run", rank=Rank.DETAIL), decision("more", rank=Rank.URGENT)],
    )
    assert "### Order more" in page and "(replay.png)" in page and "run is" not in page
    assert "fleet is so so so. Its SLOs are `TTFT" in page


def test_a_caveat_that_several_answers_share_stands_once():
    shared, own = Grave("It failed validation", ": far off."), Grave("It is cramped")
    page = page_of(
        replay=[decision("one", shared, "Minor."), decision("two", own, shared), decision("three")]
    )
    assert page.count("It failed validation") == page.count("It is cramped") == 1
    assert "**Caveat A.** It failed validation." in page and page.count("See caveat A.") == 2
    assert "Minor" not in page and "far off" not in page


def test_any_number_of_answers_fits_and_every_caveat_of_those_shown_is_there_once():
    rng, caveats = random.Random(0), [Grave(f"Doubt-{letter}") for letter in "abcdef"]
    for _ in range(20):
        weaknesses = {f"answer{n}": rng.sample(caveats, rng.randint(0, 3)) for n in range(rng.randint(1, 30))}
        decisions = [decision(name, *own, words=rng.randint(1, 60)) for name, own in weaknesses.items()]
        page = plain_text(page_of(plan=decisions[:1], replay=decisions[1:]))
        shown = [name for name in weaknesses if f"{name} is" in page]
        assert len(page.split()) <= 450 and ("More answers follow" in page) == (len(shown) < len(weaknesses))
        for caveat in caveats:
            assert page.count(caveat.gist) == any(caveat in weaknesses[name] for name in shown)
