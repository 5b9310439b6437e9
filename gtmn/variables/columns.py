"""Variables whose values come from a column of the corpus."""

from gtmn.pairs import Pairs
from gtmn.tagger.classifier import Tagger
from gtmn.variables.base import Categorical, Real, Value


class CategoricalColumn(Categorical):
    description = "A label from the corpus."

    def __init__(self, name: str, tagger: Tagger | None = None) -> None:
        super().__init__(name, tagger)
        self.measurable = tagger is not None

    def measure_all(self, pairs: Pairs) -> list[Value]:
        assert self.tagger
        return [self.tagger.labels[label] for label in self.tagger.predict(pairs.words, pairs.responses)[0]]


class NumericColumn(Real):
    description = "A number from the corpus."
    measurable = False
