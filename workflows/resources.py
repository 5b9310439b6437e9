"""Sharing the cluster among trainings, so that none waits for what can never come."""

import math
from dataclasses import dataclass

import ray

from gtmn.config import ClusterConfig
from gtmn.errors import UserError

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
    private = ray.util.get_node_ip_address() == "127.0.0.1"
    if gpu and workers > gpus:
        if private:
            raise UserError(
                f"cluster.workers and cluster.gpu ask for {workers} GPU(s); this machine has {gpus:.0f}"
            )
        return Plan(workers, gpu, 1, 1, 1, False)  # for the autoscaler to supply
    concurrent = max(1, min(trainings, int(gpus if gpu else cpus) // workers))
    threads = min(cpus // (workers * concurrent), max(node.get("CPU", 0) for node in nodes), _MOST_THREADS)
    share = min((cpus - concurrent * TRIAL_DRIVER_CPUS) / (workers * concurrent), max(threads, 1))
    if share < 0.1:
        raise UserError(f"cluster.workers is {workers}, too many for {cpus:.0f} CPU(s)")
    # Ray takes fractions only below 1.
    reserved = math.floor(share) if share >= 1 else math.floor(share * 10) / 10
    return Plan(workers, gpu, max(int(threads), 1), reserved, concurrent, private)
