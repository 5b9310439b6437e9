"""The error that users are meant to read."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class UserError(ValueError):
    """Bad input, explained. The CLI prints it without a traceback and the endpoint answers 422."""

    @classmethod
    def from_validation(cls, error: "ValidationError") -> "UserError":
        problems = []
        for problem in error.errors():
            reason = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden":
                reason = "unknown setting"
            elif problem["type"] not in ("value_error", "missing"):
                reason += f" (got {problem['input']!r:.60})"
            problems.append(f"{'.'.join(map(str, problem['loc']))}: {reason}".removeprefix(": "))
        return cls("; ".join(problems))
