"""What sets each component apart, as a table and in words."""

from collections.abc import Iterator

from mixpipe.fitting.model import Model
from mixpipe.report.traits import CHANCE, Trait, traits_of

MOST_LEVELS = 8
MOST_PHRASES = 4
NOTABLE = 0.4
"""The least contrast that is worth a phrase."""


class Profiles:
    """Of a wide table, only the columns in which the components differ most are listed."""

    def __init__(self, model: Model, most_columns: int) -> None:
        self.weights: list[float] = model.parameters["weights"].tolist()
        self.traits = traits_of(model)
        self.ranked = sorted(
            self.traits, key=lambda column: -max(trait.merit for trait in self.traits[column])
        )
        self.columns = {column: self._commonest(column) for column in self.telling(most_columns)}
        self.kinds = list(dict.fromkeys(traits[0].kind for traits in self.columns.values()))

    def telling(self, most: int) -> list[str]:
        """The most telling columns, in the order of the table."""
        chosen = set(self.ranked[:most])
        return [column for column in self.traits if column in chosen]

    def _commonest(self, column: str) -> list[Trait]:
        traits = self.traits[column]
        kept = sorted(traits, key=lambda trait: -trait.values.max())[:MOST_LEVELS]
        return [trait for trait in traits if trait in kept]

    def phrases(self, component: int) -> Iterator[tuple[str, str]]:
        """The columns that mark a component most, each with what to say of it."""

        def strength(trait: Trait) -> float:
            contrast = float(trait.contrasts[component])
            # Among several levels, name the one that it has rather than one that it lacks.
            return contrast if len(self.traits[trait.column]) > 1 else abs(contrast)

        best = [max(traits, key=strength) for traits in self.traits.values()]
        for trait in sorted(best, key=strength, reverse=True)[:MOST_PHRASES]:
            if strength(trait) < NOTABLE:
                return
            own, whole = trait.text(component), trait.text()
            if trait.kind == CHANCE:
                yield trait.column, f"is {trait.level} in {own} ({whole} overall)"
            else:
                side = "high" if trait.contrasts[component] > 0 else "low"
                yield trait.column, f"is {side}, about {own} ({whole} overall)"
