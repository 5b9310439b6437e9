"""Sharing the cluster among trainings, so that none waits for what can never come."""

from dataclasses import dataclass

import ray
from ray._private.state import state

from gtmn.config import ClusterConfig
from gtmn.errors import UserError
from gtmn.workflows.cluster import address_of

TRIAL_DRIVER_CPUS = 0.05
_MOST_THREADS = 8  # the recurrent steps are too small to use more


@dataclass(frozen=True)
class Plan:
    workers: int
    gpu: bool
    threads: int
    cpus: float  # that each worker reserves
    concurrent: int
    one_machine: bool


def plan(config: ClusterConfig, trainings: int) -> Plan:
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cpus, gpus = (sum(node.get(kind, 0) for node in nodes) for kind in ("CPU", "GPU"))
    gpu = gpus > 0 if config.gpu is None else config.gpu
    workers = config.workers or max(int(gpus) if gpu else 1, 1)
    private = not address_of(config.address)
    kind, now = ("GPU", gpus) if gpu else ("CPU", cpus)
    if workers > now:
        # Only an autoscaling cluster has this limit.
        most = (state.get_max_resources_from_cluster_config() or {}).get(kind, now)
        if workers <= most:
            return Plan(workers, gpu, 1, 1, 1, private)
        if gpu:
            raise UserError(f"cluster.workers and cluster.gpu ask for {workers} GPU(s); there can be {most:.0f}")
    concurrent = max(1, min(trainings, int(now) // workers))
    usable = [node for node in nodes if node.get("CPU") and node.get(kind)]
    cores = [node["CPU"] for node in usable]
    # Ray takes fractions only below 1. Workers must fit node by node, beside the drivers of the trials.
    for reserved in (*range(_MOST_THREADS, 0, -1), *(tenths / 10 for tenths in range(9, 0, -1))):
        room = [max(own - concurrent * TRIAL_DRIVER_CPUS, 0) // reserved for own in cores]
        if gpu:
            room = [min(own, node["GPU"]) for own, node in zip(room, usable, strict=True)]
        if sum(room) >= workers * concurrent:
            threads = min(sum(cores) // (workers * concurrent), max(cores), _MOST_THREADS)
            return Plan(workers, gpu, max(int(threads), 1), reserved, concurrent, private)
    raise UserError(f"cluster.workers is {workers}, too many for {cpus:.0f} CPU(s)")
