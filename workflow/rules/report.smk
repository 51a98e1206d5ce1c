rule write_report:
    """The report. It takes the raw tables too, so that it cannot outlive one."""
    input:
        tables=reported_tables(),
    output:
        report="results/report.md",
        page=report("results/report.html", category="Report"),
        numbers="results/report/numbers.parquet",
        figures=report(directory("results/report/figures"), patterns=["{figure}.png"], category="Figures"),
    log:
        "results/logs/write_report.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(studies=CONFIG.reported_studies(), template=template_hash(), **todays_code()),
        code=code("write_report"),
    script:
        "../../scripts/write_report.py"


localrules:
    check,


rule check:
    """Fails when the predictor gate or a case's policy does, a cell or a search is skipped, or a plan has no option."""
    input:
        gate=if_studied("predictor", ["results/predictor/gate.parquet"]),
        cells=expand("results/replay/{cell}/run.parquet", cell=if_studied("replay", REPLAY.cells)),
        probes=expand(
            "results/replay/capacity/{search}/probes.parquet", search=if_studied("replay", REPLAY.capacity)
        ),
        plans=expand("results/plan/{plan}/options.parquet", plan=if_studied("plan", CONFIG.plans())),
        cases=expand("results/dissect/{case}.parquet", case=if_studied("dissect", CONFIG.dissect.files())),
    log:
        "results/logs/check.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(searches=if_studied("replay", REPLAY.capacity)),
        code=code("check"),
    script:
        "../../scripts/check.py"
