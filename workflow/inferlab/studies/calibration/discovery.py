"""Finding how fast a server is, how many requests it runs at once, and how many tokens it takes in a step."""

import math
from typing import NamedTuple

import numpy as np

from inferlab.client.load import Timed
from inferlab.errors import InputError
from inferlab.studies.calibration.prober import Probe, Prober, burst

LONGEST_PROMPT, ANSWER_ROOM = 10_000, 160
SHORT_ANSWER = 6
FIRST_CROWD, TRIES = 20, 3
NOT_STREAMED = (
    "The server's tokens do not come one by one, so its steps cannot be timed. Let it stream, and switch off "
    "buffering in any proxy before it (in nginx, `proxy_buffering off`). Or fit to its request log with `log`."
)


class Speed(NamedTuple):
    """Rough, and only to size the probes."""

    step_s: float
    prompt_token_s: float
    shortest: int
    longest: int
    """Prompts that it takes."""

    def prompt_tokens_in(self, seconds: float) -> int:
        return max(self.shortest, int(seconds / self.prompt_token_s))

    def duration_s(self, probe: Probe, max_num_seqs: int) -> float:
        tokens = sum(prompt + 2 * output for prompt, output in probe.lengths)
        steps = math.ceil(len(probe.lengths) / max_num_seqs) * max(output for _, output in probe.lengths)
        return max(tokens * self.prompt_token_s, *probe.arrivals_s or [0]) + steps * self.step_s


def out_of_time(prober: Prober) -> InputError:
    return InputError(
        f"The server answered too few probes within probe_s = {prober.settings.probe_s:g}. Raise that, and check "
        "that it is not busy with other traffic."
    )


async def _lone_request(prober: Prober, prompt_tokens: int) -> tuple[float, float]:
    """Its time to first token, and a step's. A busy client or an answer that ends at once may spoil a try."""
    for _ in range(TRIES):
        if not (alone := await prober.send(burst(1, prompt_tokens, 2 * SHORT_ANSWER))):
            raise out_of_time(prober)
        gaps_s, ttft_s = alone[0].reply.gaps_s, alone[0].ttft_s()
        if ttft_s and gaps_s:
            return ttft_s, sum(gaps_s) / max(len(gaps_s), (alone[0].output_tokens(2 * SHORT_ANSWER) or 0) - 1)
    raise InputError(NOT_STREAMED)


async def measure_speed(prober: Prober, context: int | None) -> Speed:
    shortest = prober.prompts.template_tokens + 8
    ttft_s, step_s = await _lone_request(prober, shortest)
    longest, tokens = min(LONGEST_PROMPT, (context or 2**31) - ANSWER_ROOM), shortest
    while tokens < longest and (tokens == shortest or ttft_s < prober.settings.probe_s / 300):
        asked = min(4 * tokens, longest)
        alone = await prober.send(burst(1, asked, SHORT_ANSWER))
        if not alone or (alone[0].reply.prompt_tokens or asked) < 0.9 * asked:  # it was refused or cut
            longest = tokens
        else:
            tokens, ttft_s = asked, alone[0].ttft_s() or ttft_s
    if context is None:
        longest = min(longest, max(tokens, 2048 - ANSWER_ROOM))
    return Speed(step_s, ttft_s / tokens, shortest, max(longest, shortest))


def _token_times(timed: Timed) -> np.ndarray:
    return np.cumsum([timed.reply.first_at or math.nan, *timed.reply.gaps_s])


async def find_max_num_seqs(prober: Prober, speed: Speed, most: int) -> tuple[int, bool]:
    """The most that ran at once, and whether others had to wait for a seat."""
    count, answer, fullest = min(FIRST_CROWD, most), SHORT_ANSWER + 4, 1
    while answer <= ANSWER_ROOM:
        crowd = burst(count, speed.shortest, answer)
        if speed.duration_s(crowd, count) > prober.left_s() / 4 and fullest > 1:
            break
        streams = [_token_times(each) for each in await prober.send(crowd)]
        if len(streams) < 2:
            break
        first_to_end = min(streams, key=lambda times: times[-1])
        # One that took the freed seat gets its first token a step after that end.
        seated = [times[0] for times in streams if times[0] < first_to_end[-1] - speed.step_s / 2]
        fullest = max(fullest, len(seated))
        if len(seated) < len(streams):
            if seated and (first_to_end > max(seated)).sum() > 3:  # steps went by, and nobody was let in
                return fullest, True
            answer *= 3
        elif count == most or len(streams) < count:
            break
        else:
            count = min(4 * count, most)
            answer = min(ANSWER_ROOM, max(answer, count // 4))
    return fullest, False


def _round_budget(tokens: float) -> int:
    power = 2 ** round(math.log2(tokens))
    return int(power) if 0.8 < tokens / power < 1.25 else max(8, 8 * round(tokens / 8))


async def find_token_budget(prober: Prober, speed: Speed) -> int | None:
    """One stream gets a token in each step that a long prompt takes. None if that is a single step."""
    prompt = min(speed.longest, speed.prompt_tokens_in(prober.settings.probe_s / 30))
    sent_s = 1.5 * speed.shortest * speed.prompt_token_s + 4 * speed.step_s
    answer = min(ANSWER_ROOM, 16 + prompt // 128)
    pair = await prober.send(Probe("witness", [(speed.shortest, answer), (prompt, 2)], [0.0, sent_s]))
    if len(pair) < 2 or (first_at := pair[1].reply.first_at) is None:
        return None
    times = _token_times(pair[0])
    if len(times) < 0.8 * (pair[0].output_tokens(answer) or math.inf):  # its chunks are not steps
        return None
    during = (times[1:] > pair[1].due_at) & (times[1:] < first_at + speed.step_s / 2)
    gaps_s = np.diff(times)[during]
    if not len(gaps_s):
        return None
    full = np.flatnonzero(gaps_s > 0.5 * gaps_s.max())
    # The last chunk may be a part of one.
    whole_s = gaps_s[full[0] : -1].mean() if full[0] < len(gaps_s) - 1 else math.inf
    if times[-1] < first_at:  # the stream ended first
        steps = (first_at - times[:-1][during][full[0]]) / gaps_s[full].mean()
    else:
        steps = len(gaps_s) - 1 - full[0] + min(1, gaps_s[-1] / whole_s)
    counted = pair[1].reply.prompt_tokens or prompt
    return _round_budget(counted / steps) if steps > 1.05 else None
