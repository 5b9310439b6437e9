"""Storage that the cluster's nodes do not share is refused before any work starts."""

from collections.abc import Sequence
from pathlib import Path
from uuid import uuid4

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from gtmn.data.files import File
from gtmn.errors import UserError
from gtmn.workflows.project import Project
from gtmn.workflows.storage import Place

_ADVICE = "use a URI such as s3://BUCKET/FOLDER, or a folder that every node mounts at the same path"


def require_shared(project: Project, inputs: Sequence[File]) -> None:
    out = Place.of(project.out)
    if out.is_local and {"runtime_resources", "working_dir_files"} <= set(Path(out.path).parts):
        raise UserError(f"--out lies in the job's working directory, which Ray deletes; {_ADVICE}")
    probe = project.folder / f".probe-{uuid4().hex[:6]}"
    (probe / "here").write(b"")
    try:
        for node in filter(lambda node: node["Alive"], ray.nodes()):
            there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            if unseen := ray.get(_unseen.options(scheduling_strategy=there).remote(out, probe / "here", inputs)):
                raise UserError(f"the node {node['NodeManagerAddress']} cannot see {unseen}; {_ADVICE}")
    finally:
        probe.remove()


@ray.remote(num_cpus=0)
def _unseen(out: Place, probe: Place, inputs: Sequence[File]) -> str:
    try:
        if not probe.exists():
            return f"--out {out}"
        return next((str(file) for file in inputs if not file.system.exists(file.path)), "")
    except OSError as error:
        return f"the storage ({error})"
