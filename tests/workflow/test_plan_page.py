"""A plan's first page and its explorer, as written and in a real browser."""

import re
import shutil
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import inferlab
from inferlab.architecture.described import describe_model
from inferlab.architecture.model_files import installed_catalog
from inferlab.planning.fleets import demand_of, search_fleets
from inferlab.planning.hardware import Catalog
from inferlab.planning.settings import Plan
from inferlab.report.explorer import Explorer, Point, Value
from inferlab.report.html import render_html
from inferlab.report.ledger import Ledger
from inferlab.report.render import Part, Report
from inferlab.report.section import Section
from inferlab.report.text import code, format_number, plain_text
from inferlab.studies.plan.section import section
from plans import MODEL, ONE_WAY, replayed
from tiny_study import REPORT, Study

pytestmark = pytest.mark.skipif(not installed_catalog(), reason="aiconfigurator-core is not installed")
TRAFFIC = {"model": MODEL, "prompt_tokens": 2000, "output_tokens": 8, "rate_per_s": 40, **ONE_WAY}
QUICK = TRAFFIC | {"frontier": False, "compare": False, "gpus": {"h100_sxm": {}}}
PRICES = {"h100_sxm": 2.5, "h200_sxm": 3.5}
CARDS = {"H100 SXM": "h100_sxm", "H200 SXM": "h200_sxm"}
PLANS = {
    "chat": TRAFFIC
    | {
        "objectives": {"ttft_s": {"p50": 0.4, "p99.9": 1.5}, "tpot_s": None, "e2e_s": {"mean": 0.8}},
        "gpus": {gpu: {"price_per_gpu_hour": price} for gpu, price in PRICES.items()},
    },
    "impossible": QUICK | {"objectives": {"ttft_s": 0.001}},
    "routers": QUICK | {"routing": ["random", "least_loaded"], "objectives": {"ttft_s": {"p99": 0.35}}},
    "unpriced": QUICK | {"objectives": {"attainment_pct": 97}, "gpus": {"h100_sxm": {}, "h200_sxm": {}}},
}
WIDTHS = [1280, 360]
HOSTILE = "</script></option><img src=x onerror=alert(1)>'\"&amp; {{7*7}} | " + "W" * 200


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    study = Study.create(tmp_path_factory.mktemp("page") / "study")
    study.configure(studies=["plan"], plan=PLANS)
    study.run(REPORT)
    return study.folder / "results"


def table(results, name):
    return pd.read_parquet(results / f"plan/{name}.parquet")


@pytest.fixture(scope="module")
def planned(results):
    return section(Ledger(results, sorted(results.glob("plan/**/*.parquet"))))


@pytest.fixture(scope="module")
def briefs(planned):
    return {name: each.brief for name, each in zip(PLANS, planned.decisions, strict=True)}


def test_the_first_page_says_what_to_order_what_it_costs_and_how_sure_that_is(results):
    best = table(results, "chat/options").iloc[0]
    first = (results / "report.md").read_text().split("\n## ")[0]
    page, card = plain_text(first), next(name for name, gpu in CARDS.items() if gpu == best["gpu"])
    assert f"\nOrder {best['gpus']} {card} GPUs\n" in page
    assert f"or {730 * PRICES[best['gpu']] * best['gpus']:,.0f} per month" in page
    assert f"with a probability of {best['probability_pct']:.1f}%" in page
    assert page.count("Nothing was measured on these GPUs") == 1
    assert "router" in page and "separate prefill and decode pools" in page
    assert not re.search(r"\w_\w|--\w|results/", page)
    assert "no shared prefixes for a router" in page
    assert ("with a replica lost takes" in page) == (best["replica_loss_gpus"] > best["gpus"])


def test_without_prices_the_page_says_so_and_recommends_nothing(results, briefs):
    counts = table(results, "unpriced/options").set_index("gpu")["gpus"]
    brief = briefs["unpriced"]
    assert all(f"{counts[gpu]} {card} GPUs" in plain_text(brief.verdict) for card, gpu in CARDS.items())
    assert " or " in brief.verdict and brief.sentence.startswith("No prices were given")
    assert list(map(plain_text, brief.table.headers)) == [
        "GPU",
        "GPUs",
        "p97 TTFT",
        "p97 TPOT",
        "Probability",
    ]


def test_without_a_fleet_the_page_has_the_cause_and_the_remedy(briefs):
    brief = briefs["impossible"]
    assert brief.verdict == "None of these GPUs will do"
    assert re.match("No fleet of H100 SXM GPUs is fast enough.* Loosen the SLOs", plain_text(brief.sentence))


def test_a_sweep_of_routers_says_what_the_plain_fleet_would_take(briefs):
    plain = inferlab.plan(**PLANS["routers"] | {"routing": "random"})["gpus"][0]
    assert f"least-loaded routing, without which it would take {plain} GPUs" in plain_text(
        briefs["routers"].sentence
    )


def test_the_table_and_the_figure_have_the_very_statistics_of_the_objectives(results, planned, briefs):
    best = table(results, "chat/options").iloc[0]
    requests = replayed(best).requests
    counted = requests[requests["counted"]] if "counted" in requests else requests
    truth = {
        "p99.9 TTFT": np.percentile(counted["ttft_s"], 99.9),
        "mean end-to-end latency": counted["e2e_s"].mean(),
    }
    shown = dict(
        zip(map(plain_text, briefs["chat"].table.headers), briefs["chat"].table.rows[0], strict=True)
    )
    all_axes = planned.figure("plan-chat").figure.axes
    for axes, (name, seconds), limit in zip(all_axes, truth.items(), (1.5, 0.8), strict=True):
        (option,) = (line for line in axes.lines if line.get_label().startswith(f"{best['gpus']} × H100"))
        assert axes.get_ylabel() == f"{name} (s)" and option.get_ydata()[0] == pytest.approx(seconds)
        assert [line.get_ydata()[0] for line in axes.lines if line.get_linestyle() == "--"] == [limit]
        assert plain_text(shown[name]) == format_number(seconds, "s")


@pytest.mark.parametrize("times", [0.5, 2])
def test_another_rate_has_the_fleet_that_its_own_plan_would_order(results, times):
    row = table(results, "chat/rates").set_index(["gpu", "traffic_times"]).loc["h100_sxm", times]
    keys = {"rate_per_s": 40 * times, "gpus": {"h100_sxm": {"price_per_gpu_hour": 2.5}}, "compare": False}
    own = inferlab.plan(**PLANS["chat"] | keys).iloc[0]
    columns = ["gpus", "cost_per_month", "slo_ttft_s", "slo_e2e_s"]
    assert row[columns].tolist() == pytest.approx(own[columns].tolist())


def test_at_another_rate_each_pool_is_sized_by_itself():
    keys = QUICK | {"prompt_tokens": 3000, "rate_per_s": 30, "objectives": {"tpot_s": 0.015}, "prefill": {}}
    plan = Plan(**keys | {"frontier": True})
    found = search_fleets(plan, Catalog(*describe_model(MODEL)), demand_of(plan), None, is_study=True)
    gpus = {row["rate_per_s"]: row["gpus"] for row in found.rates}
    for rate in (15, 45):
        assert gpus[rate] == inferlab.plan(**keys | {"rate_per_s": rate})["gpus"][0]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@contextmanager
def opened(browser, path, width=1280, **options):
    """It must load nothing else, raise nothing, and never scroll sideways."""
    page, faults = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda each: faults.append(each))
    page.on("request", lambda each: each.url == path.as_uri() or faults.append(each))
    page.goto(path.as_uri())
    yield page
    assert faults == [] and page.evaluate("document.documentElement.scrollWidth") <= width
    page.close()


def choose(page, control, choice):
    page.locator("label", has_text=re.compile(f"^{re.escape(control)}")).locator("select").select_option(
        label=choice
    )


def figures(page):
    return dict(zip(page.locator("dt").all_inner_texts(), page.locator("dd").all_inner_texts(), strict=True))


def bars(page):
    """As the charting library has them: those of the first chart, and which is the chosen one."""
    _, others, chosen = page.locator(".charts [role=img]").first.evaluate("holder => holder.plot.data")
    return [one or other for one, other in zip(chosen, others, strict=True)], [*map(bool, chosen)].index(True)


def assert_shows(page, row):
    shown = figures(page)
    assert (shown["GPUs"], shown["Cost per month"]) == (f"{row['gpus']:.0f}", f"{row['cost_per_month']:,.0f}")
    assert float(shown["p99.9 TTFT"].removesuffix(" s")) == pytest.approx(row["slo_ttft_s"], rel=0.005)


@pytest.mark.parametrize("width", WIDTHS)
def test_each_choice_shows_its_row_of_the_tables(browser, results, width):
    rates, frontier = table(results, "chat/rates"), table(results, "chat/frontier")
    assert rates["gpus"].nunique() > 2
    with opened(browser, results / "report.html", width) as page:
        assert_shows(page, table(results, "chat/options").iloc[0])
        expect(page.locator(".explorer table")).to_be_hidden()
        for card, gpu in CARDS.items():
            choose(page, "GPU", card)
            own = rates[rates["gpu"] == gpu]
            for place, row in enumerate(own.to_dict("records")):
                choose(page, "Traffic", f"{row['rate_per_s']:g} requests/s")
                assert_shows(page, row)
                assert bars(page) == (own["gpus"].tolist(), place)
        choose(page, "Limit on mean end-to-end latency", "0.400 s")
        limits = frontier[(frontier["gpu"] == "h200_sxm") & (frontier["statistic"] == "mean")]
        assert_shows(page, limits.iloc[0])
        assert bars(page) == (limits["gpus"].tolist(), 0)
        expect(page.locator("output")).to_have_text(
            "That combination was not computed. Traffic is now 40 requests/s."
        )
        page.locator(".u-over").first.click(position={"x": 5, "y": 90})
        assert_shows(page, limits.iloc[3])
        for summary in page.locator("summary").all():
            summary.click()


@pytest.mark.parametrize("has_scripts", [True, False])
def test_a_number_looks_like_text_and_leads_to_its_row(browser, results, has_scripts):
    with opened(browser, results / "report.html", 360, java_script_enabled=has_scripts) as page:
        assert page.title() == page.locator("h1").inner_text() and "Qwen3-8B" in page.title()
        verdict, style = (
            page.locator("main h3"),
            "each => ['color', 'font'].map(key => getComputedStyle(each)[key])",
        )
        number = verdict.locator("a")
        assert number.evaluate(style) == verdict.locator("code").evaluate(style) == verdict.evaluate(style)
        row = page.locator(f"tr[id='{number.get_attribute('title')}']")
        expect(row).to_be_hidden()
        number.click()
        expect(row).to_be_in_viewport()
        assert row.locator("td").all_inner_texts()[1:3] == [number.inner_text(), "plan/chat/options.parquet"]


def test_without_scripts_a_table_has_every_choice(browser, results):
    changed = table(results, "chat/frontier").query("change != 'as asked'")
    with opened(browser, results / "report.html", 360, java_script_enabled=False) as page:
        expect(page.locator(".explorer tbody tr:visible")).to_have_count(
            len(changed) + len(table(results, "chat/rates"))
        )
        assert page.locator("select").count() == 0


def test_in_print_the_first_page_is_one_sheet_and_has_no_controls(browser, results):
    with opened(browser, results / "report.html") as page:
        page.emulate_media(media="print")
        expect(page.locator("select:visible")).to_have_count(0)
        expect(page.locator(".explorer table")).to_be_visible()
        page.evaluate("document.body.replaceChildren(document.querySelector('main'))")
        for paper in ("A4", "Letter"):
            assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1


def page_of(folder, explorers):
    report = Report(f"# {code(HOSTILE)}", [Part("plan", "Plan", "", "Details", "")])
    path = folder / "report.html"
    path.write_text(
        render_html(report, {"plan": Section("Plan", "", explorers=explorers)}, Ledger(folder, []))
    )
    return path


@pytest.mark.parametrize("width", WIDTHS)
def test_hostile_names_stay_text(browser, tmp_path, width):
    points = [
        Point([Value(code(name))], [Value(code(name), place)]) for place, name in enumerate(["a", HOSTILE])
    ]
    path = page_of(tmp_path, [Explorer(code(HOSTILE), [], [code(HOSTILE)], [code(HOSTILE)], points, 0)])
    with opened(browser, path, width) as page:
        page.locator("select").select_option(label=HOSTILE)
        assert page.title() == HOSTILE and figures(page) == {HOSTILE: HOSTILE}
        assert page.get_by_role("img").get_attribute("title") == f"a: a\n{HOSTILE}: {HOSTILE}"
        assert page.locator("img").count() == 0 and page.locator("script").count() == 2


def test_the_policy_lets_no_other_script_run(browser, results):
    page = browser.new_page(offline=True)
    page.goto((results / "report.html").as_uri())
    page.evaluate(
        "document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))"
    )
    assert page.evaluate("window.ran") is None


def test_only_a_page_with_an_explorer_has_the_charting_library_and_its_licence(results, tmp_path):
    assert "Leon Sorokin. MIT License" in (results / "report.html").read_text()
    plain = page_of(tmp_path, []).read_text()
    assert "<script" not in plain and "uplot" not in plain.lower()
