"""Loops, truncation and what curing them costs. In an interval, a prompt with all its samples is one unit."""

import json
from collections.abc import Mapping

import pandas as pd

from inferlab.client.dialects import request_fields
from inferlab.client.settings import Flavor
from inferlab.engine.settings import SamplerSettings
from inferlab.intervals import Estimate, clustered_mean, clustered_share, paired_share_change
from inferlab.records.tables import Row, records
from inferlab.studies.sampling.analyze import LOOP_FROM, race_of
from inferlab.studies.sampling.analyze_checks import what_a_decision_takes
from inferlab.studies.sampling.checks import Checks
from inferlab.studies.sampling.race import Standing
from inferlab.studies.sampling.tables import ALL


def _share(rows: pd.DataFrame, column: str) -> Row:
    known = rows[rows[column].notna()]
    return clustered_share(known[column], known["prompt_id"]).percent().columns(column, "_pct")


def _mean(rows: pd.DataFrame, column: str) -> Estimate:
    return clustered_mean(rows[column], rows["prompt_id"])


def _changes(paired: pd.DataFrame, column: str) -> pd.Series:
    """For each prompt, the mean of this setting's value less the first setting's with the same seed."""
    changes = paired[column].astype(float) - paired[f"first_{column}"].astype(float)
    return changes.groupby(paired["prompt_id"]).mean().dropna()


def _share_change(paired: pd.DataFrame, column: str) -> Row:
    changes = _changes(paired, column)
    return paired_share_change(changes).percent().columns(f"{column}_change", "_pct") if len(changes) else {}


def _likelihood_change(paired: pd.DataFrame) -> Row:
    """Of pairs in which neither loops, since a loop is very likely text and every cure would look costly."""
    changes = _changes(paired[(paired["loop"] != 1) & (paired["first_loop"] != 1)], "logprob_nats")
    return clustered_mean(changes, changes.index.to_series()).columns("logprob_change", "_nats")


class Comparison:
    def __init__(
        self, generations: pd.DataFrame, samplers: Mapping[str, SamplerSettings], cells: int, checks: Checks
    ) -> None:
        flagged = generations.sort_values("place", kind="stable").assign(
            loop=generations["loops"].astype(float),
            high_score=generations["loop_score"] >= LOOP_FROM,
            truncated=generations["finish_reason"] == "length",
        )
        own = {name: flagged[flagged["setting"] == name] for name in samplers}
        self._samplers, self._checks = samplers, checks
        self._race = race_of(
            {name: records(rows) for name, rows in own.items()}, samplers, cells, checks.objections
        )
        first = own[self._race.first].set_index("place").add_prefix("first_")
        self._paired = {name: rows.join(first, on="place") for name, rows in own.items()}

    def _rates(self, name: str, rows: pd.DataFrame) -> Row:
        row: Row = {
            "setting": name,
            "generations": len(rows),
            "not_known": rows["loop"].isna().sum(),
            "judged": rows["loop"].count(),
        }
        for flag in ("loop", "high_score", "truncated"):
            row |= _share(rows, flag)
        if name == self._race.first:
            return row
        return (
            row | _share(rows, "first_loop") | _share_change(rows, "loop") | _share_change(rows, "truncated")
        )

    def rates(self) -> list[Row]:
        overall = [self._rates(name, rows) | {"language": ALL} for name, rows in self._paired.items()]
        return overall + [
            self._rates(name, group) | {"language": language}
            for name, rows in self._paired.items()
            for language, group in rows[rows["language"] != ALL].groupby("language")
        ]

    def populations(self) -> list[Row]:
        """None unless the prompts are a log's."""
        return [
            self._rates(name, group)
            | {"population": population, "prompts": group["prompt_id"].nunique()}
            | ({} if name == self._race.first else _likelihood_change(group))
            for name, rows in self._paired.items()
            for population, group in rows.groupby("population")
        ]

    def _against_the_first(self, name: str) -> Row:
        rows, duel = self._paired[name], self._race.duels[name]
        return _likelihood_change(rows) | {
            "pairs": duel.pairs,
            "cured": duel.wins,
            "newly_looping": duel.losses,
            "cured_prompts": (_changes(rows, "loop") < 0).sum(),
            "fewer_loops_p": self._race.p(name),
            "first_json_valid_pct": 100 * rows["first_json_valid"].astype(float).mean(),
        }

    def costs(self, flavor: Flavor) -> list[Row]:
        table = []
        for name, rows in self._paired.items():
            row = {
                "setting": name,
                "request_fields": json.dumps(
                    request_fields(flavor, self._samplers[name]), ensure_ascii=False
                ),
                "standing": self._race.standings[name].value,
                "recommended": name == self._race.winner() and self._checks.is_harmless(name),
                "harshness": self._race.runners[name].harshness,
                "json_answers": rows["json_valid"].notna().sum(),
                "wasted_tokens_pct": 100 * rows["wasted_tokens"].sum() / max(1, rows["n_tokens"].sum()),
                **_share(rows, "json_valid"),
                **_share(rows, "tool_calls_valid"),
                **_share(rows, "language_kept"),
                **_mean(rows, "distinct_bigrams_pct").clipped(0, 100).columns("distinct_bigrams", "_pct"),
                **_mean(rows, "logprob_nats").columns("logprob", "_nats"),
            }
            table.append(row if name == self._race.first else row | self._against_the_first(name))
        return table

    def outcome(self) -> Row:
        race, first = self._race, self._paired[self._race.first]
        prompts = first["prompt_id"].nunique()
        is_silent = (first["text"].str.strip() == "") & first["tool_calls"].isna()
        row: Row = {
            "answers": sum(map(len, self._paired.values())),
            "grid_answers": race.cells * len(self._paired),
            "prompts": prompts,
            "longest_tokens": first["n_tokens"].max(),
            "empty": (first["not_known_because"] == "empty").sum(),
            "too_short": (first["not_known_because"] == "too short").sum(),
            "reasoning_only": (is_silent & first["reasoning"].notna()).sum(),
            "limit_tokens": first["limit_tokens"].max(),
            "check_answers": self._checks.answers(),
            "margin_pct": 100 * self._checks.margin,
            "leader": race.winner() or race.leader(),
            "milder_undecided": next(iter(race.milder_hopes()), None),
        }
        unproven = [
            name for name in race.others if race.standings[name] is Standing.UNPROVEN and race.is_shown(name)
        ]
        if unproven:
            row |= what_a_decision_takes(
                self._checks, min(unproven, key=lambda name: race.runners[name].harshness)
            )
        if not race.winner() and (pairs := race.pairs_needed()):
            leader = row["leader"]
            row["assumes_halving"] = not race.duels[leader].is_promising()
            row["more_answers"] = 2 * pairs - race.answers(race.first) - race.answers(leader)
            if not (self._samplers[leader].is_greedy and self._samplers[race.first].is_greedy):
                row["samples_needed"] = -(-pairs // prompts)
        return row
