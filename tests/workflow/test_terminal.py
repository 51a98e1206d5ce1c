"""`inferlab run`, as a user types it."""

import json

from served_study import study_of

RUN = ("-c", "from inferlab.cli import main; main()", "run")
RATES, LOGGED = "results/sampling/log_rates.parquet", "results/sampling/logged.parquet"
HEALTHY = " ".join(f"Step {place} adds {place * 7919 % 1009} to the sum of {place**3}." for place in range(6))


def test_a_logs_loop_rates_are_printed_also_when_they_are_up_to_date(tmp_path):
    study = study_of(tmp_path / "study", studies=["sampling"], sampling={"prompts": "log.jsonl"})
    answers = ["I am sorry about that. " * 40] * 6 + [HEALTHY] * 14
    turns = [[("user", f"Question {place}"), ("assistant", answer)] for place, answer in enumerate(answers)]
    chats = [{"messages": [{"role": role, "content": text} for role, text in each]} for each in turns]
    (study.folder / "log.jsonl").write_text("\n".join(map(json.dumps, chats)))
    wilson = "30% (14% to 52%)"  # 6 of 20 give 14.5% to 51.9%
    made = study.run(RATES, LOGGED, python=RUN)
    assert wilson in made and "(withheld)" in made and "sorry" not in made
    again = study.run(RATES, LOGGED, "--config", "quote_user_text=true", python=RUN)
    assert again.startswith(RATES) and wilson in again and "sorry" in again
    assert wilson not in study.run(RATES, "-n", python=RUN)

    # Left to itself, Snakemake would drop the job whose task fails, and report on its old tables.
    study.copy_the_source()
    study.edit(
        "source/workflow/inferlab/studies/sampling/study.py", '{"layout": config.sampling.layout}', "1 / 0"
    )
    assert "ZeroDivisionError" in study.run("-n", python=RUN, succeeds=False)
