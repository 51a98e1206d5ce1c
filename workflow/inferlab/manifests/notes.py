"""What an option's files leave to the user, and where they differ from what was simulated."""

from collections.abc import Iterator

from inferlab.manifests.commands import PLACEHOLDER, ServeCommand, is_local
from inferlab.manifests.objects import PORT
from inferlab.manifests.option import Option
from inferlab.manifests.routers import SGLANG_ROUTER, router_of
from inferlab.manifests.scaled_object import USUAL_TOLERANCE
from inferlab.manifests.servers import is_amd
from inferlab.scenario.autoscale import Autoscale
from inferlab.serving.router_commands import PREFIX_SCORERS, PROXY_POLICIES

_NEAREST_ROUTER = {"least_loaded": "llm_d_load", "prefix_aware": "cache_aware", "vllm_balancer": "llm_d_load"}


def _on_checkpoints(option: Option) -> Iterator[str]:
    commands = [pool.command for pool in option.pools() if pool.command]
    for placeholder in sorted(set(PLACEHOLDER.findall(" ".join(commands)))):
        yield f"{placeholder} is a placeholder. Replace it with such a checkpoint, or the pods will not start."
    if any(is_local(ServeCommand.of(command).model) for command in commands):
        yield (
            "The model is a local folder. Put its files, with the weights, at the root of the PersistentVolumeClaim "
            f"`{option.kubernetes.model_claim}`, which every pod mounts."
        )
    draft = (option.cell.get("speculation") or {}).get("draft")
    if draft and is_local(draft):
        yield "The draft model is a local folder, and has no volume. Mount it at the path that the command names."


def _on_nodes(option: Option) -> Iterator[str]:
    for pool in option.pools():
        if not pool.node_selector:
            setting = "prefill_node_selector" if pool.role == "prefill" else "node_selector"
            yield (
                f"The pods of `{pool.name}` take any GPU, and the plan is for {pool.gpu}. If the cluster has others, "
                f"set `{setting}`."
            )
    if option.engine == "sglang" and any(map(is_amd, option.pools())) and not option.kubernetes.image:
        yield "SGLang's default image is for NVIDIA's GPUs. Set `image` to a build for ROCm."
    if option.prefill():
        yield (
            "The KV cache moves between the pools at the speed that was simulated only if the pods get that link. "
            "For RDMA, add your cluster's network resource and the capability IPC_LOCK to both."
        )


def _instead_of_router(option: Option) -> str:
    if option.routing in PREFIX_SCORERS and not option.prefill():
        return (
            "Install llm-d's router with an InferencePool that selects the label "
            f"`app: {option.kubernetes.name}` on port {PORT}, and give it the config in the router's command."
        )
    if option.routing == "session" and not option.prefill():
        return (
            "Install production-stack's router with the routing flags of the router's command, and with its "
            f"Kubernetes discovery of the label `app: {option.kubernetes.name}` in place of the static list."
        )
    if option.row["router_command"]:
        return "Start it yourself with the router's command, and give it the pods' addresses."
    if option.prefill():
        return "Plan again with vLLM or SGLang behind random, round_robin or cache_aware, or with dynamo_kv."
    nearest = _NEAREST_ROUTER[option.routing]
    return f"No real router between pods behaves like it. Plan again with the nearest that does exist, {nearest}."


def _on_router(option: Option) -> Iterator[str]:
    prefill, name = option.prefill(), option.kubernetes.name
    if option.routing == "dynamo_kv" and not option.is_fitted():
        yield (
            "Dynamo's operator must be installed, and supplies the probes and the Service. Its image has its own "
            "version of the engine, which may not be the one that was simulated."
        )
    elif program := router_of(option):
        if program is SGLANG_ROUTER and option.engine == "vllm":
            yield "The router lists vLLM's model as `unknown` under /v1/models. Clients still ask for it by its name."
        if option.is_fitted():
            yield f"The router finds pods that have the label `app: {name}` and listen on port {PORT}."
        if prefill and prefill.routing and prefill.routing not in PROXY_POLICIES:
            yield (
                f"The prefill pool is not routed as was simulated: {program.title} has no {prefill.routing}, and "
                f"uses {option.routing} for both pools."
            )
        if option.row["data_parallel"] > 1 and not option.row["has_experts"]:
            yield "The simulated router chose among data-parallel ranks, and this one chooses only among pods."
    elif prefill:
        yield (
            f"The router of the two pools, {option.routing}, is not among these files, so clients have no address "
            f"yet. {_instead_of_router(option)}"
        )
    elif option.routing != "random":
        yield (
            f"The router, {option.routing}, is not among these files. A Service alone routes at random, which is not "
            f"what was simulated and may miss the SLOs. {_instead_of_router(option)}"
        )


def _on_scaling(option: Option, autoscale: Autoscale) -> Iterator[str]:
    if not option.scales_itself():
        yield (
            "There is no ScaledObject, since one is written only for a Deployment of vLLM or SGLang. The fleet stays "
            "at its largest, which is not what was simulated and saves nothing."
        )
        return
    if option.is_fitted():
        yield (
            f"Remove `replicas` from your Deployment, and have Prometheus scrape it every {autoscale.scrape_s} s with "
            f"the labels `namespace` and `pod`. A pod that leaves needs up to {option.drain_s()} s for its requests, "
            "and vLLM aborts them on SIGTERM unless a preStop hook waits."
        )
    if autoscale.tolerance != USUAL_TOLERANCE:
        yield (
            f"A tolerance of {autoscale.tolerance:g} needs a Kubernetes and a KEDA that know the field `tolerance`, "
            "which KEDA 2.20 may not. If it is refused, remove it and set "
            "the controller manager's --horizontal-pod-autoscaler-tolerance."
        )
    if autoscale.sync_s != Autoscale().sync_s:
        yield (
            f"The autoscaler was simulated to decide every {autoscale.sync_s} s. No manifest can set that: it is the "
            "controller manager's --horizontal-pod-autoscaler-sync-period."
        )
    if autoscale.schedule:
        yield f"The schedule's hours are in {option.kubernetes.timezone}. Set `timezone` if your traffic's are not."


def notes_on(option: Option) -> list[str]:
    """None of them quotes a model's name, which could be any text."""
    if option.spans_nodes():
        nodes = max(pool.nodes() for pool in option.pools())
        return [
            f"A replica spans {nodes} nodes, which a Deployment cannot run, so there is nothing to apply. Run the "
            "option's commands in a LeaderWorkerSet, with the flags for each node that docs/commands.md gives."
        ]
    if option.is_fitted():
        notes = [
            f"The server was fitted, so its Deployment is your own, and is taken to be `{option.kubernetes.name}` in "
            f"the namespace `{option.kubernetes.namespace}`."
            + ("" if option.scales_itself() else f" Scale it to {option.pools()[0].replicas} replicas.")
        ]
    else:
        notes = [*_on_checkpoints(option), *_on_nodes(option)]
    return [*notes, *_on_router(option), *(_on_scaling(option, option.autoscale) if option.autoscale else [])]
