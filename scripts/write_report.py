from pathlib import Path

from inferlab.pipeline.sections import SECTIONS
from inferlab.records.files import replacing
from inferlab.records.job import job_of
from inferlab.report.ledger import NUMBERS, Ledger
from inferlab.report.render import render_markdown, save_figures

with job_of(globals()) as job:
    ledger = Ledger(Path(job.output.report).parent, dict.fromkeys(job.input.tables))
    sections = [SECTIONS[study](ledger) for study in job.spec["studies"]]
    markdown = render_markdown(sections, ledger)
    save_figures(sections, Path(job.output.figures))
    job.write("numbers", NUMBERS, [number for _, number in ledger.entries()])
    with replacing(job.output.report) as scratch:
        scratch.write_text(markdown, encoding="utf-8")
