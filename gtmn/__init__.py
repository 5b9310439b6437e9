"""Controllable dialogue response generation with meta-words."""

from pathlib import Path
from typing import TYPE_CHECKING

from gtmn.errors import UserError

if TYPE_CHECKING:
    from gtmn.responder import Responder

__all__ = ["UserError", "load"]

# In a checkout or an uploaded working directory, workflows/, tune/ and serve/ lie beside this package.
_here = Path(__file__).resolve().parent
if not (_here / "workflows").is_dir():
    __path__.append(str(_here.parent))


def load(model: str | Path | None = None, device: str | None = None) -> "Responder":
    """Open a model folder, an MLflow URI or, by default, the champion of the project last run here."""
    from gtmn.locate import model_folder
    from gtmn.responder import Responder

    with model_folder(model) as folder:
        return Responder.open(folder, device)
