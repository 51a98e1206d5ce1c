import pandas as pd
import pytest

import made_up_timings as gpu
from inferlab.errors import InputError
from inferlab.formats.timing_files import timing_files
from inferlab.formats.timing_tables import ATTENTION, DENSE
from inferlab.formats.timings import read_timings
from inferlab.formats.vidur import DECODE_TIME, PREFILL_TIME, export_attention
from inferlab.records.tables import write_table


@pytest.fixture
def load(tmp_path):
    def load(table=None, shape=None, **select):
        if table is not None:
            table.to_csv(tmp_path / "attention.csv", index=False)
        return read_timings(timing_files(str(tmp_path)), shape, select)

    return load


def test_the_flag_chooses_the_timer(load):
    table = load(gpu.vidur_table(num_tensor_parallel_workers=4)).attention
    prefill = table.query("prefill_chunk_size == 256 and kv_cache_size == 512").iloc[0]
    decode = table.query("batch_size == 8 and kv_cache_size == 512").iloc[0]
    assert (prefill["median_ms"], decode["median_ms"]) == pytest.approx(
        (gpu.prefill_ms(256, 512), gpu.decode_ms(8, 4096))
    )
    assert (decode["kind"], decode["q_heads"], decode["kv_heads"], decode["head_dim"]) == (
        "decode",
        2,
        1,
        128,
    )


@pytest.mark.parametrize(
    ("yes", "no"), [("true", "false"), ("1", "0"), ("1.0", "0.0"), ("yes", "no"), ("TRUE", "")]
)
def test_flags_in_any_spelling(load, yes, no):
    table = gpu.vidur_table()
    respelled = table.assign(
        is_prefill=table["is_prefill"].map({True: yes, False: no}), is_true_mixed_batch=no
    )
    pd.testing.assert_frame_equal(load(respelled).attention, load(table).attention)


def test_a_spreadsheets_copy_reads_the_same(load, tmp_path):
    table = gpu.vidur_table().round(6)
    expected = load(table).attention
    text = table.rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    (tmp_path / "attention.csv").write_bytes(f"\ufeffA100 run;;\r\n\r\n{text};;;\r\n".encode())
    pd.testing.assert_frame_equal(load().attention, expected)


def test_frontiers_mixed_and_batched_rows(load):
    common = gpu.vidur_table().iloc[0].to_dict() | {
        "prefill_chunk_size": 0,
        PREFILL_TIME: 2.0,
        DECODE_TIME: 0.5,
    }
    lists = {
        "prefill_seq_lens": "[1024]",
        "prefill_kv_cache_sizes": "[8]",
        "decode_kv_cache_sizes": "[100, 301]",
    }
    rows = [
        common | lists | {"batch_size": 3, "is_true_mixed_batch": True},
        common | {"batch_size": 4, "total_tokens": 400},
    ]
    table = load(pd.DataFrame(rows)).attention
    columns = ["kind", "prefill_chunk_size", "kv_cache_size", "decode_kv_mean", "decode_kv_max", "median_ms"]
    assert table[columns].to_numpy().tolist() == [
        ["mixed", 1024, 8, 200.5, 301, 2.5],
        ["batched_prefill", 100, 0, 0, 0, 2],
    ]


@pytest.mark.parametrize(
    ("column", "setting", "values"),
    [
        ("measurement_type", "method", ["CUDA_EVENT", "KERNEL_ONLY"]),
        ("attention_backend", "backend", ["FLASHINFER", "FLASH_ATTENTION"]),
        ("profiling_precision", "precision", ["BF16", "FP8"]),
        ("block_size", "block_size", [16, 32]),
    ],
)
def test_conditions_are_never_pooled(load, column, setting, values):
    both = pd.concat([gpu.vidur_table(**{column: value}) for value in values])
    with pytest.raises(InputError, match=f"differ in {setting}"):
        load(both)
    assert len(load(both, **{setting: values[0]}).attention) == len(both) / 2


def test_a_model_selects_its_rows_and_knows_its_head_size(load):
    both = pd.concat([gpu.vidur_table(), gpu.vidur_table(n_q_head=16)])
    with pytest.raises(InputError, match="several models"):
        load(both)
    table = load(both, gpu.SHAPE._replace(head_dim=256)).attention
    assert len(table) == len(both) / 2 and set(table["head_dim"]) == {256}


def test_a_filter_that_matches_nothing_lists_what_there_is(load):
    with pytest.raises(
        InputError, match=r"(?s)no kernel timings match tp \[8\].*q_heads 8.*block_size 16.*tp \[1\]"
    ):
        load(gpu.vidur_table(), tp=[8])


@pytest.mark.parametrize("value", ["0", "-1", "", "fast", "inf"])
def test_a_bad_time_is_named_by_file_line_and_field(load, value):
    table = gpu.vidur_table().astype(str)
    table.loc[3, PREFILL_TIME] = value
    with pytest.raises(InputError, match=rf"attention.csv, line 5, {PREFILL_TIME}"):
        load(table)


def test_a_missing_column_or_an_unknown_format_is_named(load):
    with pytest.raises(InputError, match="unknown format"):
        load()
    with pytest.raises(InputError, match=f"lacks the column {PREFILL_TIME}"):
        load(gpu.vidur_table().drop(columns=PREFILL_TIME))
    with pytest.raises(InputError, match="lacks the column kv_cache_size"):
        load(gpu.vidur_table().drop(columns="kv_cache_size"))


def test_a_combined_file_does_not_double_the_rows(load, tmp_path):
    gpu.vidur_table().to_csv(tmp_path / "attention_combined.csv", index=False)
    assert len(load(gpu.vidur_table()).attention) == len(gpu.vidur_table())


def test_vidurs_other_operators(load, tmp_path):
    (tmp_path / "mlp.csv").write_text(
        "time_stats.emb.median,time_stats.mlp_up_proj.median,time_stats.unused.median,n_head,num_tokens\n"
        "0.1,0.2,0,8,16\n,0.4,0,8,32\n9,9,0,64,16\n"
    )
    dense = load(gpu.vidur_table()).dense[["operator", "per", "size", "median_ms"]].to_numpy().tolist()
    assert dense == [
        ["emb", "step", 16, 0.1],
        ["mlp_up_proj", "layer", 16, 0.2],
        ["mlp_up_proj", "layer", 32, 0.4],
    ]


def test_skew_rows_are_brought_to_the_attention_tables_scale(load, tmp_path):
    gpu.write_llmservingsim(tmp_path, tp=2)
    equal_us = 1e3 * gpu.decode_ms(4, 4 * 224)
    (tmp_path / "tp2/skew.csv").write_text(
        f"n,nb,pc,kp,kvs,kv_big,t_mean_us,t_skew_us\n4,1,0,0,128,512,{3 * equal_us},{3.3 * equal_us}\n"
    )
    row = load().attention.iloc[-1]
    assert (row["tp"], row["decode_kv_mean"], row["decode_kv_max"]) == (2, 224, 512)
    assert row["median_ms"] == pytest.approx(1.1 * equal_us / 1e3) and "3.00 times" in row["reason"]


def test_our_own_tables_and_our_export_read_back(load, tmp_path):
    timings = read_timings(timing_files(str(gpu.write_llmservingsim(tmp_path / "source", tp=2))), gpu.SHAPE)
    write_table(tmp_path / "attention.parquet", ATTENTION, timings.attention, {"format": 1})
    write_table(tmp_path / "dense.parquet", DENSE, timings.dense, {"format": 1})
    export_attention(timings.attention, pd.Series(gpu.SHAPE._asdict()), tmp_path / "attention_vidur.csv")
    columns = [
        "tp",
        "kind",
        "prefill_chunk_size",
        "kv_cache_size",
        "batch_size",
        "median_ms",
        "q_heads",
        "head_dim",
    ]
    pd.testing.assert_frame_equal(load().attention[columns], timings.attention[columns])
    pd.testing.assert_frame_equal(load().dense, timings.dense)
    exported = read_timings([str(tmp_path / "attention_vidur.csv")]).attention
    pd.testing.assert_frame_equal(exported[columns], timings.attention.query("kind != 'mixed'")[columns])
    with pytest.raises(InputError, match="another model"):
        load(shape=gpu.SHAPE._replace(q_heads=16))
