"""DDP workers on one machine meet through a file.

torch's TCP store, the only kind that Ray Train offers, listens on every interface and makes DNS queries.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.train.torch.config import TorchConfig, _setup_torch_process_group, _TorchBackend


class _FileBackend(_TorchBackend):
    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        meeting = Path(tempfile.mkdtemp(dir=Path.home())) / "rendezvous"  # the private cluster's own home
        size = len(worker_group)
        backend, timeout = backend_config.backend, backend_config.timeout_s
        ray.get(
            [
                worker_group.execute_single_async(
                    rank, _setup_torch_process_group, backend, rank, size, f"file://{meeting}", timeout
                )
                for rank in range(size)
            ]
        )


@dataclass
class OneMachineConfig(TorchConfig):
    @property
    def backend_cls(self) -> type[_TorchBackend]:
        return _FileBackend
