rule import_timings:
    """Someone else's timings, in inferlab's schema."""
    input:
        unpack(imported_files),
    output:
        attention="results/timings/{timings}/attention.parquet",
        dense="results/timings/{timings}/dense.parquet",
        steps="results/timings/{timings}/steps.parquet",
        windowed="results/timings/{timings}/windowed.parquet",
    log:
        "results/logs/import_timings/{timings}.log",
    conda:
        ENVIRONMENT
    params:
        spec=import_spec,
        code=code("import_timings"),
    script:
        "../../scripts/import_timings.py"


rule audit_timings:
    """Duplicates, coverage, inversions and physics, before anything is fitted."""
    input:
        **for_all_timings(audited_tables),
    output:
        audit="results/predictor/audit.parquet",
    log:
        "results/logs/audit_timings.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(
            timings=CONFIG.timings_names(),
            peaks={name: source.peaks() for name, source in CONFIG.timings.items() if source.path},
        ),
        code=code("audit_timings"),
    script:
        "../../scripts/audit_timings.py"


rule compare_predictors:
    """Every candidate's predictions under every protocol."""
    input:
        attention=lambda wildcards: timings_table(CONFIG, wildcards.timings, "attention"),
    output:
        fits="results/predictor/{timings}/fits.parquet",
        predictions="results/predictor/{timings}/predictions.parquet",
    log:
        "results/logs/compare_predictors/{timings}.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(ablation=CONFIG.predictor.ablation()),
        code=code("compare_predictors"),
    script:
        "../../scripts/compare_predictors.py"


rule score_predictors:
    """The ablation, and error against the number of points."""
    input:
        fits=expand("results/predictor/{timings}/fits.parquet", timings=CONFIG.timings_names()),
        predictions=expand("results/predictor/{timings}/predictions.parquet", timings=CONFIG.timings_names()),
        attention=[timings_table(CONFIG, name, "attention") for name in CONFIG.timings_names()],
    output:
        ablation="results/predictor/ablation.parquet",
        curve="results/predictor/curve.parquet",
        kinds="results/predictor/kinds.parquet",
    log:
        "results/logs/score_predictors.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(timings=CONFIG.timings_names()),
        code=code("score_predictors"),
    script:
        "../../scripts/score_predictors.py"


rule gate_predictor:
    """Whether each set of timings can be trusted, part by part."""
    input:
        **for_all_timings(gated_tables),
        ablation="results/predictor/ablation.parquet",
        audit="results/predictor/audit.parquet",
        kinds="results/predictor/kinds.parquet",
    output:
        gate="results/predictor/gate.parquet",
        gate_parts="results/predictor/gate_parts.parquet",
    log:
        "results/logs/gate_predictor.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(gate_mape_pct=CONFIG.predictor.gate_mape_pct),
        code=code("gate_predictor"),
    script:
        "../../scripts/gate_predictor.py"


rule fit_cost_model:
    """The step cost model of one set of timings."""
    input:
        unpack(lambda wildcards: operator_tables(wildcards.timings)),
    output:
        cost_model="results/predictor/{timings}/cost_model.parquet",
    log:
        "results/logs/fit_cost_model/{timings}.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(),
        code=code("fit_cost_model"),
    script:
        "../../scripts/fit_cost_model.py"


rule check_cost_model:
    """The cost model against whole steps that it was not fitted to."""
    input:
        cost_model="results/predictor/local/cost_model.parquet",
        steps="results/profile/steps.parquet",
    output:
        steps="results/predictor/steps.parquet",
        step_errors="results/predictor/step_errors.parquet",
    log:
        "results/logs/check_cost_model.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(),
        code=code("check_cost_model"),
    script:
        "../../scripts/check_cost_model.py"


use rule check_cost_model as check_cost_model_named with:
    input:
        cost_model="results/predictor/{timings}/cost_model.parquet",
        steps=lambda wildcards: timings_table(CONFIG, wildcards.timings, "steps"),
    output:
        steps="results/predictor/{timings}/steps.parquet",
        step_errors="results/predictor/{timings}/step_errors.parquet",
    log:
        "results/logs/check_cost_model_named/{timings}.log",
