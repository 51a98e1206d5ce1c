from pathlib import Path

from inferlab.pipeline.config import STUDIES
from inferlab.records.files import replacing, sha256
from inferlab.records.job import job_of
from inferlab.records.outdated_report import discard_outdated_report
from inferlab.report.html import render_html
from inferlab.report.ledger import NUMBERS, Ledger
from inferlab.report.render import assemble, linked_page, main_page, save_figures

with job_of(globals()) as job:
    ledger = Ledger(
        Path(job.output.report).parent,
        dict.fromkeys(job.input.tables),
        quotes_user_text=job.spec["quote_user_text"],
    )
    sections = {study: STUDIES[study].reporting().section(ledger) for study in job.spec["studies"]}
    assembled = assemble(sections, ledger)
    figures, pages = Path(job.output.figures), Path(job.output.pages)
    save_figures(sections.values(), figures)
    pages.mkdir(exist_ok=True)
    for part in assembled.parts:
        (pages / f"{part.name}.md").write_text(linked_page(part, ledger), encoding="utf-8")
    with replacing(job.output.page) as page:
        page.write_text(render_html(assembled, sections, ledger), encoding="utf-8")
    with replacing(job.output.report) as report:  # it comes into place last, so it is never there alone
        report.write_text(main_page(assembled, ledger), encoding="utf-8")
        others = [job.output.page, *sorted(figures.glob("*.png")), *sorted(pages.glob("*.md"))]
        outputs = [{"path": job.output.report, "sha256": sha256(report)}]
        outputs += [{"path": str(path), "sha256": sha256(path)} for path in others]
        numbers = [number for _, number in ledger.entries(assembled.markdown())]
        job.write("numbers", NUMBERS, numbers, outputs=outputs, keys=ledger.keys)
    discard_outdated_report(ledger.results)
