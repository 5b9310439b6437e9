"""Meta-word variables. Subclass `Categorical` or `Real` to add one."""

from gtmn.variables.base import Categorical, Real, Variable

__all__ = ["Categorical", "Real", "Variable"]
