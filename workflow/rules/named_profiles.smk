# The rules of profile.smk again, for each entry of `profiles`.
use rule measure_attention as measure_attention_named with:
    output:
        samples="results/profiles/{profile}/attention_samples.parquet",
    log:
        "results/logs/measure_attention_named/{profile}.log",


use rule measure_dense as measure_dense_named with:
    output:
        samples="results/profiles/{profile}/dense_samples.parquet",
    log:
        "results/logs/measure_dense_named/{profile}.log",


use rule measure_steps as measure_steps_named with:
    output:
        samples="results/profiles/{profile}/steps_samples.parquet",
    log:
        "results/logs/measure_steps_named/{profile}.log",


use rule measure_ceilings as measure_ceilings_named with:
    output:
        samples="results/profiles/{profile}/ceilings_samples.parquet",
    log:
        "results/logs/measure_ceilings_named/{profile}.log",


use rule summarize_timings as summarize_timings_named with:
    output:
        table="results/profiles/{profile}/{timed}.parquet",
    log:
        "results/logs/summarize_timings_named/{profile}-{timed}.log",


use rule summarize_timings as summarize_attention_named with:
    input:
        unpack(profile_inputs()),
        samples=lambda wildcards: profile_table(wildcards, "attention_samples"),
    output:
        attention="results/profiles/{profile}/attention.parquet",
        windowed="results/profiles/{profile}/windowed.parquet",
    log:
        "results/logs/summarize_attention_named/{profile}.log",


use rule summarize_timings as summarize_dense_named with:
    input:
        unpack(profile_inputs()),
        samples=lambda wildcards: profile_table(wildcards, "dense_samples"),
    output:
        dense="results/profiles/{profile}/dense.parquet",
        products="results/profiles/{profile}/products.parquet",
    log:
        "results/logs/summarize_dense_named/{profile}.log",


use rule compare_with_catalog as compare_with_catalog_named with:
    output:
        shapes="results/profiles/{profile}/catalog_shapes.parquet",
        parts="results/profiles/{profile}/catalog_parts.parquet",
        card="results/profiles/{profile}/card.parquet",
    log:
        "results/logs/compare_with_catalog_named/{profile}.log",


use rule export_vidur_folder as export_vidur_folder_named with:
    output:
        attention="results/profiles/{profile}/vidur/attention.csv",
        mlp="results/profiles/{profile}/vidur/mlp.csv",
    log:
        "results/logs/export_vidur_folder_named/{profile}.log",


use rule assess_profile as assess_profile_named with:
    output:
        quality="results/profiles/{profile}/quality.parquet",
    log:
        "results/logs/assess_profile_named/{profile}.log",


use rule export_vidur as export_vidur_named with:
    output:
        csv="results/profiles/{profile}/attention_vidur.csv",
    log:
        "results/logs/export_vidur_named/{profile}.log",
