"""Exactly which model is served. An alias is resolved once, so that a replica that restarts gets the same one."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gtmn.locate import is_uri, model_folder
from gtmn.responder import Responder


@dataclass(frozen=True)
class Release:
    location: str  # a folder, or a URI without an alias
    tracking_uri: str | None = None

    @classmethod
    def of(cls, model: str, tracking_uri: str | None = None) -> Self:
        if not is_uri(model):
            return cls(str(Path(model).expanduser().absolute()))
        from gtmn.workflows import registry

        tracking_uri = registry.tracking_uri_for(model, tracking_uri)
        return cls(registry.without_alias(model, tracking_uri), tracking_uri)

    @property
    def identity(self) -> tuple[str, int | None]:
        """The registered name and version. Callers are never told a path."""
        registered = re.fullmatch(r"models:/([^/]+)/(\d+)", self.location)
        return (registered[1], int(registered[2])) if registered else ("gtmn", None)

    def open(self) -> Responder:
        with model_folder(self.location, tracking_uri=self.tracking_uri) as folder:
            responder = Responder.open(folder)
        responder.respond("Hello.")  # proves that it answers, and spares the first caller torch's set-up
        return responder
