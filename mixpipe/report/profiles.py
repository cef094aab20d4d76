"""What sets each component apart, as a table and in words."""

from collections.abc import Iterator

import numpy as np

from mixpipe.fitting.model import Model
from mixpipe.inference.profiles import Profile, most_telling, profiles_of
from mixpipe.report.wording import measured, percent
from mixpipe.viz.key import Key

MOST_LEVELS = 8
MOST_PHRASES = 4
NOTABLE = 0.4
"""The least contrast that is worth a phrase."""


class Profiles:
    """Of a wide table, only the columns in which the components differ most are `shown`."""

    def __init__(self, model: Model, most_columns: int) -> None:
        self.key, self.noise_weight = Key(model), model.noise_weight
        self.weights: list[float] = model.parameters["weights"].tolist()
        self.all = profiles_of(model.family.parts, model.parameters)
        self.shown = most_telling(self.all, most_columns)
        self.meanings = list(dict.fromkeys(map(_meaning, self.shown)))

    @staticmethod
    def commonest(profile: Profile) -> list[int]:
        """The levels to list; a quantity has one line."""
        return sorted(np.argsort(-profile.centres.max(axis=0), kind="stable")[:MOST_LEVELS])

    @staticmethod
    def texts(profile: Profile, level: int, component: int | None = None) -> tuple[str, str]:
        """One component's centre and spread, or the overall centre. The spread may be empty."""
        centre, spread = profile.overall[level], profile.overall_spreads[level]
        grain = spread
        if component is not None:
            centre, spread = profile.centres[component, level], profile.spreads[component, level]
            # A constant column's spread is a variance floor, whose digits mean nothing.
            grain = max(spread, 1e-6 * grain)
        if profile.levels:
            return percent(centre), ""
        return measured(centre, grain), measured(spread, grain) * (profile.part.kind == "real")

    def phrases(self, component: int) -> Iterator[tuple[str, str]]:
        """The columns that mark a component most, each with what to say of it."""

        def strength(profile: Profile) -> float:
            contrasts = profile.contrasts[component]
            # Among several levels, name the one that it has rather than one that it lacks.
            return contrasts.max() if len(contrasts) > 1 else abs(contrasts[0])

        for profile in sorted(self.all, key=strength, reverse=True)[:MOST_PHRASES]:
            if strength(profile) < NOTABLE:
                return
            level = int(profile.contrasts[component].argmax())
            own, whole = self.texts(profile, level, component)[0], self.texts(profile, level)[0]
            if profile.levels:
                yield profile.column, f"is {profile.levels[level]} in {own} ({whole} overall)"
            else:
                side = "high" if profile.contrasts[component, level] > 0 else "low"
                yield profile.column, f"is {side}, about {own} ({whole} overall)"


def _meaning(profile: Profile) -> str:
    part, simulated = profile.part, profile.simulated[0]
    meaning = "share of rows" if profile.levels else "mean count"
    if part.kind == "real":
        centre = "centre" if part.with_role("location") else "mean"
        meaning = f"{centre} ± {'scale' if part.with_role('scale') else 'standard deviation'}"
        simulated = any(profile.simulated)
    return f"{meaning}, from simulated rows" if simulated else meaning
