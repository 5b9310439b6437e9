"""The model as MLflow's own tools see it. MLflow stores this file; `gtmn.load` never runs it."""

from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

import gtmn


class ResponderModel(PythonModel):
    def load_context(self, context: Any) -> None:
        self.responder = gtmn.load(context.artifacts["model"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: dict[str, Any] | None = None) -> Any:
        """A table with a `message` column, and a column for each control to fix."""
        rows = pd.DataFrame(model_input).to_dict("records")
        messages = [row.pop("message") for row in rows]
        controls = [{name: value for name, value in row.items() if pd.notna(value)} for row in rows]
        return self.responder.respond_batch(messages, controls)


set_model(ResponderModel())
