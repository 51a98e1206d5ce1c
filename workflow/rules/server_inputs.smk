# The inputs and specs of the jobs that talk to a server, or learn from its log.
from inferlab.client.settings import EMBEDDED
from inferlab.formats.settings import stated_layout
from inferlab.studies.concurrency.settings import server_folder

SERVERS = CONFIG.concurrency.server_names()


def server_settings(name):
    if name == EMBEDDED:
        return {"runtime": CONFIG.runtime(), "engine": CONFIG.embedded}
    server = CONFIG.servers[name]
    return {"server": server.stamped()} | ({"server_name": name} if server.headers else {})


def server_inputs(name):
    return {"model": pinned(CONFIG.embedded.model, "weights")} if name == EMBEDDED else {}


def loaded_server(wildcards):
    return named_entry(
        {name: name for name in SERVERS}, wildcards.get("server", SERVERS[0]), "concurrency.servers"
    )


def load_table(server, table):
    return f"results/{server_folder(SERVERS, server)}/{table}.parquet"


def load_tables(*tables):
    """Each input is named `TABLE:SERVER`."""
    return {f"{table}:{server}": load_table(server, table) for server in SERVERS for table in tables}


def readout_spec(wildcards):
    return canonical_json(server_settings(loaded_server(wildcards)) | CONFIG.concurrency.readout())


def generation_spec(wildcards):
    return canonical_json(server_settings(loaded_server(wildcards)) | {"loads": CONFIG.concurrency.loads()})


def generation_traces(wildcards):
    trace = CONFIG.concurrency.generation.trace
    return [user_file(trace, "concurrency.generation.trace")] if trace else []


def checked_tables(wildcards):
    tables = load_tables("loads", "latencies") if CONFIG.check.needs_generation() else {}
    if CONFIG.check.needs_readout():
        tables |= load_tables("levels", "decisions")
    if CONFIG.check.reference:
        tables["reference"] = user_file(CONFIG.check.reference, "check.reference")
    return tables


def answer_script():
    return "generate_answers" if CONFIG.sampling.server == EMBEDDED else "generate_answers_remotely"


def sampling_model():
    return pinned(CONFIG.sampling_model(), "weights" if CONFIG.sampling.server == EMBEDDED else "tokenizer")


def sampling_prompts(wildcards):
    return user_file(CONFIG.sampling.prompts, "sampling.prompts")


def first_answers():
    return expand("results/sampling/answers/{setting}.parquet", setting=sorted(CONFIG.samplers()))


def answering_settings():
    settings = {"generating": CONFIG.sampling.generating()}
    if CONFIG.sampling.server != EMBEDDED:
        settings["concurrency"] = CONFIG.sampling.concurrency
    return settings | server_settings(CONFIG.sampling.server)


def answers_spec(wildcards):
    sampler = named_entry(CONFIG.sampling.settings, wildcards.setting, "sampling.settings")
    return canonical_json({"sampler": sampler} | answering_settings())


def ordered_samplers():
    first, *others = CONFIG.samplers()
    return [(name, CONFIG.sampling.settings[name]) for name in (first, *sorted(others))]


def samplers_spec():
    server = CONFIG.servers.get(CONFIG.sampling.server)
    return spec(
        samplers=ordered_samplers(),
        flavor=server.flavor if server else "inferlab",
        skipped=[name for name in CONFIG.sampling.settings if name not in CONFIG.samplers()],
    )


def learned_source(name, kind):
    sources = {each: source for each, source in CONFIG.timings.items() if getattr(source, kind)}
    return named_entry(sources, name, f"timings with a {kind}")


def probed_server(wildcards):
    name = capacity_search(wildcards).timings if wildcards.get("search") else wildcards.timings
    return learned_source(name, "server").server


def probes_spec(wildcards):
    source = timings_source(wildcards)
    return canonical_json(server_settings(probed_server(wildcards)) | source.probing())


def measured_requests(timings):
    tables = ["probes", "probing"] if CONFIG.timings[timings].server else ["log"]
    return {table: timings_table(CONFIG, timings, table) for table in tables}


def fit_inputs(wildcards):
    named_entry(dict.fromkeys(CONFIG.learned_names()), wildcards.timings, "timings with a server or a log")
    return measured_requests(wildcards.timings) | shape_input(wildcards.timings)


def peak_inputs(wildcards):
    search = capacity_search(wildcards)
    inputs = basis_inputs(search) | {"probes": f"results/replay/capacity/{wildcards.search}/probes.parquet"}
    inputs |= trace_file(search, f"replay.capacity.{wildcards.search}")
    return {name: ancient(path) for name, path in inputs.items()} | server_inputs(probed_server(wildcards))


def peak_spec(wildcards):
    search = capacity_search(wildcards)
    caps = {"confirm_s": search.confirm_s, "max_concurrency": CONFIG.timings[search.timings].max_concurrency}
    return canonical_json(search_settings(search) | caps | server_settings(probed_server(wildcards)))


def counters_spec(wildcards):
    named_entry(CONFIG.servers, wildcards.server, "servers")
    return canonical_json(server_settings(wildcards.server))


def log_spec(wildcards):
    source = timings_source(wildcards)
    return canonical_json({"loads": source.loads} | stated_layout(source.layout))
