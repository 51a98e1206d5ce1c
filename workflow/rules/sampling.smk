SAMPLING = CONFIG.sampling
IS_EMBEDDED = SAMPLING.server == EMBEDDED
ANSWER_SCRIPT = "generate_answers" if IS_EMBEDDED else "generate_answers_remotely"


rule generate_answers:
    """One sampler setting's answer to every prompt."""
    input:
        model=model_table(CONFIG.sampling_model(), "weights" if IS_EMBEDDED else "tokenizer"),
        prompts=lambda wildcards: user_file(SAMPLING.prompts, "sampling.prompts"),
    output:
        answers="results/sampling/answers/{setting}.parquet",
    log:
        "results/logs/generate_answers/{setting}.log",
    conda:
        ENVIRONMENT
    threads: workflow.cores  # one model on the device at a time
    resources:
        **timing_resources(SAMPLING.server),
    params:
        spec=answers_spec,
        code=code(ANSWER_SCRIPT),
    script:
        f"../../scripts/{ANSWER_SCRIPT}.py"


rule score_answers:
    """Each answer's loop score, diversity and JSON validity."""
    input:
        answers=expand("results/sampling/answers/{setting}.parquet", setting=sorted(SAMPLING.settings)),
    output:
        generations="results/sampling/generations.parquet",
    log:
        "results/logs/score_answers.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(),
        code=code("score_answers"),
    script:
        "../../scripts/score_answers.py"


rule compare_samplers:
    """Rates and costs of each setting, paired with the first."""
    input:
        generations="results/sampling/generations.parquet",
    output:
        rates="results/sampling/rates.parquet",
        costs="results/sampling/costs.parquet",
    log:
        "results/logs/compare_samplers.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(settings=list(SAMPLING.settings)),
        code=code("compare_samplers"),
    script:
        "../../scripts/compare_samplers.py"


REPORTED["sampling"] = [
    *rules.score_answers.input,
    *rules.score_answers.output,
    *rules.compare_samplers.output,
]
