"""The names that people, drivers, Kubernetes labels and clouds give to the listed GPUs."""

import re
from typing import NamedTuple

# A vendor or a brand says nothing of the card. Each is dropped from the start of a name.
BRANDS = re.compile(r"^(nvidia|amd|tesla|geforce|instinct|hgx|dgx)+")
LONGEST_NAME = 128


class Spelling(NamedTuple):
    title: str
    family: str
    details: tuple[str, ...] = ()
    """Any of them may follow the family, in any order. Any other word makes it another device."""

    def matches(self, letters: str) -> bool:
        details = "|".join(re.sub("gb$", "g(i?b?)", each) for each in ("tensorcore", "gpu", *self.details))
        return bool(re.fullmatch(f"({self.family})({details})*", letters))


# A name that fits several cards of one family is the first of them, which is the one most often rented.
SPELLINGS = {
    "l4": Spelling("L4 24 GB", "l4", ("24gb", "pcie")),
    "a10g": Spelling("A10G 24 GB", "a10g", ("24gb", "pcie")),
    "l40s": Spelling("L40S 48 GB", "l40s", ("48gb", "pcie")),
    "rtx_4090": Spelling("GeForce RTX 4090 24 GB", "(rtx)?4090", ("24gb", "pcie")),
    "rtx_5090": Spelling("GeForce RTX 5090 32 GB", "(rtx)?5090", ("32gb", "pcie")),
    "rtx_pro_6000_server": Spelling(
        "RTX PRO 6000 Blackwell Server Edition 96 GB",
        "rtxpro(server)?6000",
        ("blackwell", "server", "edition", "se", "96gb", "pcie"),
    ),
    "a100_sxm": Spelling("A100 SXM 80 GB", "a100", ("sxm4?", "nvlink", "80gb", "hbm2e")),
    "a100_sxm_40gb": Spelling("A100 SXM 40 GB", "a100", ("sxm4?", "nvlink", "40gb", "hbm2")),
    "a100_pcie": Spelling("A100 PCIe 80 GB", "a100", ("pcie", "80gb", "hbm2e")),
    "a100_pcie_40gb": Spelling("A100 PCIe 40 GB", "a100", ("pcie", "40gb", "hbm2")),
    "h100_sxm": Spelling("H100 SXM 80 GB", "h100", ("sxm5?", "nvlink", "80gb", "hbm3", "mega")),
    "h100_pcie": Spelling("H100 PCIe 80 GB", "h100", ("pcie", "80gb", "hbm2e")),
    "h100_nvl": Spelling("H100 NVL 94 GB", "h100", ("nvl", "pcie", "94gb", "hbm3")),
    "h800": Spelling("H800 SXM 80 GB", "h800", ("sxm5?", "80gb", "hbm3")),
    "h20": Spelling("H20 96 GB", "h20", ("sxm5?", "96gb", "hbm3")),
    "h200_sxm": Spelling("H200 SXM 141 GB", "h200", ("sxm5?", "141gb", "hbm3e")),
    # Drivers name it by the memory of its CPU.
    "gh200": Spelling("GH200 96 GB", "gh200", ("96gb", "120gb", "480gb", "hbm3", "gracehopper", "superchip")),
    "b200_sxm": Spelling("B200 SXM 180 GB", "b200", ("sxm6?", "180gb", "192gb", "hbm3e")),
    "b300_sxm": Spelling("B300 SXM 288 GB", "b300", ("sxm6?", "ac", "pc", "288gb", "hbm3e")),
    "gb200": Spelling("GB200 NVL72", "gb200", ("nvl72", "186gb", "192gb", "hbm3e")),
    "gb300": Spelling("GB300 NVL72", "gb300", ("nvl72", "288gb", "hbm3e")),
    "mi300x": Spelling("Instinct MI300X 192 GB", "mi300x", ("oam", "vf", "192gb", "hbm3")),
}
# Google Cloud's name for the smaller A100, which its brand alone tells from the larger.
WHOLE_NAMES = {"nvidiateslaa100": "a100_sxm_40gb", "teslaa100": "a100_sxm_40gb"}


def _letters(name: str) -> str:
    """Of a label such as `nvidia.com/gpu.product=NVIDIA-L4`, its value's."""
    return re.sub(r"[\s_()-]", "", name.rpartition("=")[2].lower()) if len(name) <= LONGEST_NAME else ""


def cards_named(name: str) -> list[str]:
    """Those of one family that the name fits, with the one that is taken first."""
    letters = _letters(name)
    if letters in WHOLE_NAMES:
        return [WHOLE_NAMES[letters]]
    return [card for card, spelling in SPELLINGS.items() if spelling.matches(BRANDS.sub("", letters))]


def card_taken(name: str) -> str | None:
    """A sentence for a listed GPU that was named in another way."""
    if name in SPELLINGS or not (cards := cards_named(name)):
        return None
    taken = f"{' '.join(name.split())} was taken as {cards[0]}, the {SPELLINGS[cards[0]].title}."
    return f"{taken} For another such card, write {' or '.join(cards[1:])}." if cards[1:] else taken


def why_not_listed(name: str) -> str:
    """For a name that `cards_named` finds nothing for."""
    shown, words = name[:64], re.findall("[a-z0-9]+", name[:LONGEST_NAME].lower())
    if "mig" in words or "shared" in words:
        return f"The GPU {shown} is not known: it is a share of a card, and only whole cards are listed."
    of_family = [
        card for card, each in SPELLINGS.items() if any(re.fullmatch(each.family, word) for word in words)
    ]
    letters = BRANDS.sub("", _letters(name))
    part = re.compile(re.escape(letters) + r"(?!\d)" * letters[-1:].isdigit())  # A10 is no part of A100
    partly = [card for card, each in SPELLINGS.items() if letters and part.search(_letters(each.title))]
    if len({SPELLINGS[card].family for card in of_family or partly}) > 1:
        return f"The GPU {shown} is ambiguous: it could be {' or '.join(of_family or partly)}. Name one."
    if near := of_family or partly:
        return f"The GPU {shown} is not known, and may differ from the nearest listed: {', '.join(near)}."
    return f"The GPU {shown} is not known. The known ones are {', '.join(SPELLINGS)}."
