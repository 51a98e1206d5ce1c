import json
import random
from pathlib import Path

import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

import inferlab
from inferlab.architecture.described import describe_model
from inferlab.architecture.gpu_names import SPELLINGS, card_taken
from inferlab.architecture.gpus import GPUS, TIMED_GPUS, GpuFigures, listed_gpu, recognised_gpu
from inferlab.architecture.parallelism import Parallelism
from inferlab.cli import app
from inferlab.errors import InputError
from inferlab.planning import estimate
from inferlab.planning.settings import Plan
from inferlab.step import Chunk, Step
from inferlab.timings.catalog.timings import CatalogTimings

MODEL = "Qwen/Qwen3-0.6B"
NAMES = {
    "h100_sxm": "H100, NVIDIA-H100-80GB-HBM3, NVIDIA H100 80GB HBM3, nvidia-h100-mega-80gb, H100 SXM5 (80 GB)",
    "h100_pcie": "NVIDIA H100 PCIe, NVIDIA-H100-PCIe, H100-PCIE-80GB",
    "h100_nvl": "NVIDIA H100 NVL, H100NVL, H100-94GB",
    "a100_sxm": "A100, NVIDIA A100-SXM4-80GB, nvidia-a100-80gb, A100-80G",
    "a100_sxm_40gb": "NVIDIA A100-SXM4-40GB, A100 40GB, nvidia-tesla-a100",
    "a100_pcie": "NVIDIA A100 80GB PCIe, NVIDIA-A100-80GB-PCIe",
    "a100_pcie_40gb": "NVIDIA A100-PCIE-40GB",
    "l4": "L4, nvidia-l4, cloud.google.com/gke-accelerator=nvidia-l4",
    "l40s": "NVIDIA L40S, nvidia.com/gpu.product=NVIDIA-L40S",
    "a10g": "NVIDIA A10G",
    "h800": "NVIDIA H800",
    "h20": "NVIDIA H20",
    "h200_sxm": "NVIDIA H200, nvidia-h200-141gb",
    "gh200": "NVIDIA GH200 480GB, GH200-96GB",
    "rtx_4090": "NVIDIA GeForce RTX 4090, NVIDIA-GeForce-RTX-4090, RTX4090, 4090",
    "rtx_5090": "RTX 5090",
    "rtx_pro_6000_server": "NVIDIA RTX PRO 6000 Blackwell Server Edition, nvidia-rtx-pro-6000",
    "b200_sxm": "NVIDIA B200",
    "b300_sxm": "NVIDIA B300 SXM6 AC",
    "gb200": "NVIDIA GB200, GB200 NVL72",
    "mi300x": "AMD Instinct MI300X, AMD_Instinct_MI300X_OAM, MI300X",
}
PEAKS = {"device_memory_gib": 20, "peak_bandwidth_gb_per_s": 500, "peak_tflop_per_s": 100}


def price(gpu, step, weights=None):
    shape, sizing = describe_model("Qwen/Qwen3-8B")
    return CatalogTimings("", shape, sizing.stored_as(weights), gpu).pricer(Parallelism()).price(step)


@pytest.mark.parametrize("card", NAMES)
def test_a_card_is_known_as_drivers_labels_and_clouds_spell_it(card):
    assert {listed_gpu(name).name for name in NAMES[card].split(", ")} == {card}


def test_every_card_is_known_by_its_name_and_title_whatever_the_case_and_separators():
    draws = random.Random(0)
    assert SPELLINGS.keys() == GPUS.keys()
    for card, spelling in SPELLINGS.items():
        assert recognised_gpu(card) is GPUS[card] and card_taken(card) is None
        for _ in range(10):
            name = draws.choice("-_ ").join(spelling.title.split())
            assert recognised_gpu(draws.choice([str.upper, str.lower])(name)) is GPUS[card]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("NVIDIA H100 80GB HBM3 MIG 1g.10gb", "a share of a card"),
        ("NVIDIA-L4-SHARED", "a share of a card"),
        ("NVIDIA H200 NVL", "may differ from the nearest listed: h200_sxm"),
        ("NVIDIA H800 PCIe", "nearest listed: h800"),
        ("NVIDIA GH200 144G HBM3e", "nearest listed: gh200"),
        ("NVIDIA A10", r"nearest listed: a10g\."),
        ("NVIDIA L40", "nearest listed: l40s"),
        ("NVIDIA H20-3e", "nearest listed: h20"),
        ("NVIDIA GeForce RTX 4090 D", "nearest listed: rtx_4090"),
        ("NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", "not known"),
        ("H100 40GB", "nearest listed: h100_sxm, h100_pcie, h100_nvl"),
        ("RTX", "ambiguous: it could be rtx_4090 or rtx_5090 or rtx_pro_6000_server"),
        ("H100/H200", "ambiguous: it could be h100_sxm or .*h200_sxm"),
        ("80GB", "ambiguous"),
        ("NVIDIA", "The known ones are l4, "),
        ("h100" + "sxm" * 10_000 + "!", "not known"),
    ],
    ids=lambda each: each[:30],
)
def test_a_like_card_is_not_taken_for_a_listed_one(name, message):
    with pytest.raises(InputError, match=message):
        listed_gpu(name)


def test_every_way_to_name_a_gpu_says_which_card_was_taken(catalog):
    taken = "A100-40GB was taken as a100_sxm_40gb, the A100 SXM 40 GB. For another such card, write a100_pcie_40gb."
    lengths = {"prompt_tokens": 10, "output_tokens": 2}
    trace = pd.DataFrame({"arrival_s": [0, 1]} | lengths)
    sized = CliRunner().invoke(app, ["size", MODEL, "--gpu", "A100-40GB", "--json"])
    assert json.loads(sized.stdout)["note"] == taken
    assert taken in inferlab.replay(model=MODEL, gpu="A100-40GB", trace=trace).notes
    assert taken in estimate(MODEL, "A100-40GB", **lengths).notes
    assert Plan(model=MODEL, rate_per_s=1, gpus={"A100-40GB": {}, "l4": {}}, **lengths).cards_taken() == [
        taken
    ]


@pytest.mark.parametrize("name", ["l4", "RTX4090", "H100", "mine"])
def test_a_gpu_that_is_described_in_full_keeps_its_name_and_figures(name, catalog):
    gpu = GpuFigures(**PEAKS).priced_gpu(name)
    assert (*gpu[:4], gpu.has_timings, gpu.origin_of_peaks()) == (name, 20, 500, 100, False, "stated peaks")
    trace = pd.DataFrame({"arrival_s": [0, 1], "prompt_tokens": 10, "output_tokens": 2})
    notes = " ".join(inferlab.replay(model=MODEL, gpu=name, trace=trace, **PEAKS).notes)
    assert "stated peaks" in notes and "was taken" not in notes


def test_one_peak_of_a_card_without_timings_can_be_corrected():
    gpu = GpuFigures(peak_tflop_per_s=125).priced_gpu("NVIDIA A10G")
    assert (gpu.name, gpu.bandwidth_gb_per_s, gpu.tflop_per_s) == ("a10g", 600, 125)
    assert "could be checked" in GPUS["a10g"].origin_of_peaks()


@pytest.mark.parametrize("name", [*TIMED_GPUS, "l4", "a100_pcie", "h100_pcie"])
def test_a_gpus_figures_are_the_packages(catalog, name):
    gpu, system = GPUS[name], yaml.safe_load((catalog.folder / f"systems/{name}.yaml").read_text())
    card, node = system["gpu"], system["node"]
    theirs = [card["mem_bw"] / 1e9]
    theirs += [card.get(f"{each}_tc_flops", 0) / 1e12 for each in ("bfloat16", "fp8", "fp4")]
    assert [each or 0 for each in gpu[2:6]] == pytest.approx(theirs, rel=1e-3)
    assert 0.9 < gpu.memory_gib / (card["mem_capacity"] / 2**30) < 1
    assert gpu.nvlink_gb_per_s in (None, node["intra_node_bw"] / 1e9)
    assert (gpu.power_w, gpu.capability) == (card["power"], card["sm_version"])
    assert gpu.node_gpus == node["num_gpus_per_node"]


def test_the_mi300xs_peaks_are_those_that_torch_quotes_from_its_data_sheet():
    import torch
    from torch._inductor.analysis.device_info import lookup_device_info

    gpu, theirs = GPUS["mi300x"], lookup_device_info("AMD Instinct MI300X")
    peaks = (
        theirs.dram_gb,
        theirs.dram_bw_gbs,
        theirs.tops[torch.bfloat16],
        theirs.tops[torch.float8_e4m3fnuz],
    )
    assert gpu[1:5] == pytest.approx(peaks, rel=1e-3)


def test_the_manual_lists_every_card_with_its_figures():
    page = (Path(__file__).parents[2] / "docs/gpus.md").read_text()
    rows = [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in page.splitlines()]
    listed = {row[0]: row for row in rows if len(row) == 9}
    for name, gpu in GPUS.items():
        figures = [float(cell.strip("†").replace(",", "") or 0) for cell in listed[name][1:8]]
        assert figures == [each or 0 for each in (*gpu[1:7], gpu.power_w)]
        assert ("†" in "".join(listed[name][2:6])) == (gpu.peaks == "unchecked")


def test_two_gpus_of_a_mesh_have_one_of_its_seven_links():
    pair, node = (GPUS["mi300x"].link(gpus).bandwidth_gb_per_s for gpus in (2, 8))
    assert pair < 64 and node == pytest.approx(7 * pair, rel=0.01)


@pytest.mark.parametrize("weights", ["bf16", "fp8"])
@pytest.mark.parametrize(
    "step", [Step(decodes=[1000] * 32), Step([Chunk(4096, 0)])], ids=["decode", "prefill"]
)
def test_an_estimate_from_peaks_is_wider_and_holds_the_timed_card_with_the_same_peaks(catalog, step, weights):
    timed, from_peaks = (price(GPUS[name], step, weights) for name in ("h100_sxm", "h800"))
    assert from_peaks.low_ms < timed.ms < from_peaks.high_ms
    assert from_peaks.high_ms / from_peaks.ms > 1.1 * timed.high_ms / timed.ms
    assert price(GPUS["h100_pcie"], step, weights).ms > timed.ms


def test_less_power_makes_prompts_slower_and_no_power_beats_the_peak():
    step, gpu = Step([Chunk(8192, 0)]), GPUS["h100_nvl"]
    low, usual, endless = (price(gpu._replace(power_w=watts), step).ms for watts in (200, 400, 1e6))
    assert low > usual > endless > 2 * 6.9e9 * 8192 / (gpu.tflop_per_s * 1e9)
