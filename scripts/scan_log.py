from inferlab.formats.prompts import read_prompt_file
from inferlab.formats.settings import FileLayout
from inferlab.records.job import job_of
from inferlab.studies.sampling.analyze_log import file_facts, log_rates, logged_answers
from inferlab.studies.sampling.tables import LOG_RATES, LOGGED, PROMPT_FILE

with job_of(globals()) as job:
    file = read_prompt_file(job.input.prompts, job.setting("layout", FileLayout | None))
    logged = logged_answers(file.logged)
    job.write("logged", LOGGED, logged)
    job.write("log_rates", LOG_RATES, log_rates(logged))
    job.write("prompt_file", PROMPT_FILE, [file_facts(file)])
