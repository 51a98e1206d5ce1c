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
        spec=spec(studies=CONFIG.reported_studies(), template=template_hash()),
        code=code("write_report"),
    script:
        "../../scripts/write_report.py"


localrules:
    check,


rule check:
    """Fails when the predictor gate or a case's policy does."""
    input:
        gate=["results/predictor/gate.parquet"] if "predictor" in CONFIG.studies else [],
        cases=expand("results/dissect/{case}.parquet", case=CASES if "dissect" in CONFIG.studies else []),
    log:
        "results/logs/check.log",
    conda:
        ENVIRONMENT
    params:
        spec=spec(),
        code=code("check"),
    script:
        "../../scripts/check.py"
