"""The report on whether a GPU's profile stands for vLLM, and whether the card is slow."""

import pandas as pd
from matplotlib.figure import Figure

from inferlab.report.figures import diagonal, log_axes, panels
from inferlab.report.ledger import ABSENT, Cited, Ledger
from inferlab.report.section import Column, Section, name_of
from inferlab.report.text import code, escaped


def _figure(shapes: pd.DataFrame) -> Figure:
    parts = list(shapes.groupby("part", sort=False))
    figure, all_axes = panels(len(parts))
    for axes, (part, rows) in zip(all_axes, parts, strict=True):
        axes.plot(rows["floor_ms"], rows["median_ms"], "o", alpha=0.7, label="This profile")
        if rows["catalog_ms"].notna().any():
            axes.plot(rows["floor_ms"], rows["catalog_ms"], "x", label="NVIDIA's measurements of vLLM")
        diagonal(axes, rows["floor_ms"])
        axes.set(title=part[0].upper() + part[1:], xlabel="Time at the device's ceilings (ms)")
        log_axes(axes)
        axes.set_ylabel("Time in one layer (ms)")
    all_axes[0].legend()
    return figure


def _card(result: Section, name: str, card: Cited) -> None:
    reached = (
        f"reaches {card.number('bandwidth_pct')} of the stated memory bandwidth of {card.name('gpu')}, and "
        f"{card.number('matmul_pct')} of its stated rate in GEMMs"
    )
    if card["is_slow"]:
        result.caveats.append(
            f"The card of {code(name)} is slow: it {reached}. Check its power limit, its cooling and who else uses it."
        )
    else:
        result.findings.append(f"The card of {code(name)} {reached}, which is usual.")


def _ratios(parts: list[Cited]) -> str:
    return ", ".join(f"{part.number('catalog_ratio')} for {escaped(part['part'])}" for part in parts)


def _range(part: Cited) -> str:
    if not part.has("catalog_ratio"):
        return ABSENT
    return f"{part.number('least_catalog_ratio')} to {part.number('most_catalog_ratio')}"


def add_catalog_comparison(result: Section, ledger: Ledger, name: str, folder: str) -> None:
    """A CPU has no rows here."""
    parts = ledger.source(f"{folder}/catalog_parts", "part").rows()
    if not parts:
        return
    for card in ledger.source(f"{folder}/card"):
        _card(result, name, card)
    compared = [part for part in parts if part.has("catalog_ratio")]
    if far := [part for part in compared if not part["is_close"]]:
        result.caveats.append(
            f"The profile {code(name)} does not stand for vLLM on this GPU. Its median time over NVIDIA's for the same "
            f"shapes is {_ratios(far)}. To predict vLLM, use the catalog's latency model, or probe the server."
        )
    elif compared:
        result.findings.append(
            f"The kernels of {code(name)} are close to vLLM's. Their median time over NVIDIA's for the same shapes is "
            f"{_ratios(compared)}. Small operators, experts and the host's share are not compared."
        )
    else:
        result.findings.append(
            f"The profile {code(name)} is not compared with vLLM: {parts[0].quote('reason')}."
        )
    shapes = ledger.source(f"{folder}/catalog_shapes")
    caption = f"Each shape of {code(name)} against the least time that the measured ceilings allow, which is the line."
    result.add_figure(f"catalog-{name}", caption, _figure(shapes.frame), shapes)
    columns: dict[str, Column] = {
        "Part": name_of("part"),
        "Shapes": "shapes",
        "Ours over NVIDIA's, median": "catalog_ratio",
        "Its range": _range,
        "Share of the ceiling reached, median": "of_ceiling_pct",
        "At best": "best_of_ceiling_pct",
    }
    if any(part.has("estimated") for part in parts):
        columns["NVIDIA's times are estimates"] = lambda part: part.quote("estimated")
    result.add_table(f"The kernels of {code(name)} beside vLLM's and beside the ceilings.", parts, columns)
