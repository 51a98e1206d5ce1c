"""Each setting's checks, paired with the first setting's."""

from inferlab.intervals import Estimate
from inferlab.records.tables import Row
from inferlab.studies.sampling.check_plan import PoolSize
from inferlab.studies.sampling.checks import Checks, Finding, Outcome


def _row(checks: Checks, name: str, finding: Finding, size: PoolSize) -> Row:
    harm = finding.harm
    row: Row = {
        "setting": name,
        "check": finding.check,
        "pool": finding.pool,
        "prompts": min(finding.answers, size.prompts),
        **harm._asdict(),
        "outcome": finding.outcome.value,
    }
    ours = checks.flags(name, finding.pool, finding.check)
    first = checks.flags(checks.first, finding.pool, finding.check)[: len(ours)]
    bounds = harm.lower_bound(checks.chance), harm.upper_bound(checks.chance)
    estimate = Estimate(harm.mean(), *((harm.mean(),) * 2 if finding.is_exact else bounds))
    shares = {"passed_pct": 100 * ours.mean(), "first_passed_pct": 100 * first.mean()}
    return row | shares | estimate.percent().columns("harm", "_pct")


def check_rows(checks: Checks) -> list[Row]:
    """Of the settings that were checked."""
    return [
        _row(checks, name, finding, checks.sizes[finding.pool])
        for name, findings in checks.findings.items()
        for finding in findings
        if finding.answers
    ]


def what_a_decision_takes(checks: Checks, name: str) -> Row:
    needed = checks.answers_needed(name)
    open_findings = checks.with_outcome(name, Outcome.OPEN)
    have = {each.pool: len(checks.flags(name, each.pool, each.check)) for each in open_findings}
    first_has = {each.pool: len(checks.flags(checks.first, each.pool, each.check)) for each in open_findings}
    more = sum(max(0, count - each[pool]) for pool, count in needed.items() for each in (have, first_has))
    # Half of all sweeps need more than the estimate, and one that needs fewer stops by itself.
    return {"unproven": name, "more_check_answers": more, "check_pairs_advised": 2 * max(needed.values())}
