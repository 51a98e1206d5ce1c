from inferlab.studies.predictor import study as predictor


rule import_timings:
    """Import kernel timings from another profiler."""
    input:
        unpack(RULES.inputs(predictor.import_timings)),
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
        task=RULES.task(predictor.import_timings),
    script:
        "../../scripts/import_timings.py"


rule audit_timings:
    """Check kernel timings for duplicates, gaps, inversions and impossible speeds."""
    input:
        unpack(RULES.inputs(predictor.audit_timings)),
    output:
        audit="results/predictor/audit.parquet",
    log:
        "results/logs/audit_timings.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(predictor.audit_timings),
    script:
        "../../scripts/audit_timings.py"


rule compare_predictors:
    """Cross-validate each candidate latency predictor."""
    input:
        unpack(RULES.inputs(predictor.compare_predictors)),
    output:
        fits="results/predictor/{timings}/fits.parquet",
        predictions="results/predictor/{timings}/predictions.parquet",
    log:
        "results/logs/compare_predictors/{timings}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(predictor.compare_predictors),
    script:
        "../../scripts/compare_predictors.py"


rule score_predictors:
    """Score the candidate predictors, also by the size of the training set."""
    input:
        unpack(RULES.inputs(predictor.score_predictors)),
    output:
        ablation="results/predictor/ablation.parquet",
        curve="results/predictor/curve.parquet",
        kinds="results/predictor/kinds.parquet",
    log:
        "results/logs/score_predictors.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(predictor.score_predictors),
    script:
        "../../scripts/score_predictors.py"


rule gate_predictor:
    """Validate each latency model, operator by operator."""
    input:
        unpack(RULES.inputs(predictor.gate_predictor)),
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
        task=RULES.task(predictor.gate_predictor),
    script:
        "../../scripts/gate_predictor.py"


rule fit_cost_model:
    """Fit a latency model to kernel timings."""
    input:
        unpack(RULES.inputs(predictor.fit_cost_model)),
    output:
        cost_model="results/predictor/{timings}/cost_model.parquet",
    log:
        "results/logs/fit_cost_model/{timings}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(predictor.fit_cost_model),
    script:
        "../../scripts/fit_cost_model.py"


rule check_cost_model:
    """Compare a latency model with held-out measurements of whole steps."""
    input:
        unpack(RULES.inputs(predictor.check_cost_model)),
    output:
        steps="results/{predictor_folder}/steps.parquet",
        step_errors="results/{predictor_folder}/step_errors.parquet",
    log:
        "results/logs/check_cost_model/{predictor_folder}.log",
    conda:
        ENVIRONMENT
    params:
        task=RULES.task(predictor.check_cost_model),
    script:
        "../../scripts/check_cost_model.py"
