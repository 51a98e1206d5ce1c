"""The columns of a `ModelShape`. Apart from it, so that reading settings does not wait for Arrow."""

from inferlab.records.schema import INT, TEXT, columns, nullable

SHAPE = columns(
    family=TEXT,
    layers=INT,
    hidden_size=INT,
    q_heads=INT,
    kv_heads=INT,
    head_dim=INT,
    vocab_size=INT,
    experts=INT,
    max_context=nullable(INT),
    mlp_width=INT,
    short_layers=INT,
    window=nullable(INT),
    experts_per_token=nullable(INT),
)
