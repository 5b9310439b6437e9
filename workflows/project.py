"""Where a project's files go. Folders are named by fingerprint, so other data or settings never share one."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from gtmn.config import Config, fingerprint
from gtmn.data.files import File, absolute
from gtmn.errors import UserError

POINTER = Path(".gtmn.json")  # in the working directory: the project last run there


@dataclass(frozen=True)
class Project:
    name: str  # also its MLflow experiment and registered model
    out: Path
    tracking_uri: str

    @property
    def folder(self) -> Path:
        return self.out / self.name

    @property
    def champion_uri(self) -> str:
        return f"models:/{self.name}@champion"

    @classmethod
    def create(cls, config: Config, out: Path) -> "Project":
        out = out.expanduser().absolute()
        paths = sorted(str(File(absolute(location))) for location in config.data.paths)
        name = config.name or (_name_after(Path(paths[0])) if paths else "chitchat")
        origin = out / name / "origin.json"
        if not config.name and origin.exists() and json.loads(origin.read_text()) != paths:
            name = f"{name}-{fingerprint(paths)[:4]}"  # another corpus whose file has the same name
        (out / name).mkdir(parents=True, exist_ok=True)
        (out / name / "origin.json").write_text(json.dumps(paths))
        embedded = f"sqlite:///{out / 'mlflow.db'}"
        return cls(name, out, config.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI") or embedded)

    def remember(self) -> None:
        POINTER.write_text(json.dumps({"name": self.name, "out": str(self.out), "tracking_uri": self.tracking_uri}))

    @classmethod
    def last(cls) -> "Project":
        if not POINTER.exists():
            raise UserError("no model was trained from this folder; do `gtmn run` here, or give --model")
        try:
            pointer = json.loads(POINTER.read_text())
            return cls(pointer["name"], Path(pointer["out"]), pointer["tracking_uri"])
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{POINTER} is damaged; delete it and repeat your last `gtmn run`") from None


def _name_after(path: Path) -> str:
    stem = re.sub(r"[^A-Za-z0-9_]+", "-", re.split(r"[.*?\[]", path.name)[0]).strip("-_")
    return stem[:60].lower() or (_name_after(path.parent) if path.name else "corpus")


@contextmanager
def building(folder: Path) -> Iterator[Path]:
    """A scratch folder that becomes `folder` only if the block completes."""
    scratch = folder.with_name(f".{folder.name}-{uuid4().hex[:6]}")
    scratch.mkdir(parents=True)
    try:
        yield scratch
        if not folder.exists():  # else another run of the same command was faster
            scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
