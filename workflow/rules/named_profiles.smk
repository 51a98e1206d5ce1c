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
