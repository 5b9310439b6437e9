"""Where a project's files go. Folders are named by fingerprint, so other data or settings never share one."""

import json
import os
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from gtmn.config import Config, fingerprint
from gtmn.data.files import File, absolute
from gtmn.errors import UserError
from gtmn.workflows.storage import Place

POINTER = Path(".gtmn.json")  # in the working directory: the project last run there


@dataclass(frozen=True)
class Project:
    name: str  # also its MLflow experiment and registered model
    out: str  # a folder or a URI
    tracking_uri: str

    @property
    def folder(self) -> Place:
        return Place.of(self.out) / self.name

    @property
    def champion_uri(self) -> str:
        return f"models:/{self.name}@champion"

    @classmethod
    def create(cls, config: Config, location: str) -> "Project":
        out = Place.of(location)
        tracking_uri = config.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
        if not (out.is_local or tracking_uri):
            raise UserError(f"MLflow's database cannot lie in {out}; set tracking_uri to an MLflow server")
        paths = sorted(str(File(absolute(location))) for location in config.data.paths)
        name = config.name or (_name_after(Path(paths[0])) if paths else "chitchat")
        origin = out / name / "origin.json"
        if not config.name and origin.exists() and json.loads(origin.read()) != paths:
            name = f"{name}-{fingerprint(paths)[:4]}"  # another corpus whose file has the same name
        (out / name / "origin.json").write(json.dumps(paths).encode())
        return cls(name, str(out), tracking_uri or f"sqlite:///{out / 'mlflow.db'}")

    def remember(self) -> None:
        Place.of(POINTER).write(json.dumps(asdict(self)).encode())

    @classmethod
    def last(cls) -> "Project":
        if not POINTER.exists():
            raise UserError("no model was trained from this folder; do `gtmn run` here, or give --model")
        try:
            pointer = json.loads(POINTER.read_text())
            return cls(pointer["name"], pointer["out"], pointer["tracking_uri"])
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{POINTER} is damaged; delete it and repeat your last `gtmn run`") from None


def _name_after(path: Path) -> str:
    stem = re.sub(r"[^A-Za-z0-9_]+", "-", re.split(r"[.*?\[]", path.name)[0]).strip("-_")
    return stem[:60].lower() or (_name_after(path.parent) if path.name else "corpus")
