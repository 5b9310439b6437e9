"""The error that users are meant to read."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import ValidationError


class UserError(ValueError):
    """Bad input, explained. The CLI prints it without a traceback and the endpoint answers 422."""

    @classmethod
    def from_validation(cls, error: "ValidationError") -> "UserError":
        return cls.from_problems(error.errors())

    @classmethod
    def from_problems(cls, found: Sequence[Mapping[str, Any]]) -> "UserError":
        problems = []
        for problem in found[:10]:
            reason = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden":
                reason = "unknown setting"
            elif problem["type"] == "json_invalid":
                return cls(f"not valid JSON: {problem['ctx']['error']}")
            elif problem["type"] not in ("value_error", "missing"):
                reason += f" (got {problem['input']!r:.60})"
            problems.append(f"{'.'.join(map(str, problem['loc']))}: {reason}".removeprefix(": "))
        return cls("; ".join(problems))
