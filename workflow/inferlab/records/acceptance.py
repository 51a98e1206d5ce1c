"""How often drafts stood, as the study and a server's counters both give it to the simulator."""

from inferlab.records.schema import FLOAT, FLOATS, INT, TEXT, columns, nullable

# A row for each request, or one for a whole server. Counts are expected ones where drafts are sampled.
COUNTS = columns(
    method=nullable(TEXT),  # a server does not tell
    k=INT,
    prompt_id=nullable(TEXT),
    drafting_pct=nullable(FLOAT),  # of the steps that had room for a draft
    judged=FLOATS,  # by position: drafts whose earlier tokens all stood
    accepted=FLOATS,
)
