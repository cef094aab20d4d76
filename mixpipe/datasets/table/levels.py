"""From the texts in a column to its levels: one for each answer, in their natural order."""

import re
from collections import Counter

from mixpipe.core.frames import answer_in, folded

_SCALES = [
    scale.split("|")
    for scale in (
        "strongly disagree|disagree|somewhat disagree|slightly disagree|neutral|undecided"
        "|neither agree nor disagree|slightly agree|somewhat agree|agree|strongly agree",
        "very dissatisfied|dissatisfied|somewhat dissatisfied|neutral|somewhat satisfied"
        "|satisfied|very satisfied",
        "never|rarely|seldom|occasionally|sometimes|often|usually|very often|always",
        "none|very low|low|mild|small|medium|moderate|large|high|severe|very high",
        "very poor|very bad|poor|bad|fair|average|good|very good|excellent",
    )
]
_GRADE = re.compile(
    r"(?P<below><|≤|under|less than|below|up to)?(?P<above>>|≥|over|more than|above)?"
    r"(?P<stem>\D*?)(?P<whole>(?:(?<!\w)-)?\d+(?:,\d{3}\b)*)(?:[.,](?P<part>\d+))?"
    r" ?(?P<size>[kmgt]b|k\b)?",
    re.IGNORECASE,
)


def merged(counts: Counter[str]) -> dict[str, str]:
    """Each text's level: the commonest of those that differ from it only in case or spacing."""
    levels: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        levels.setdefault(answer_in(text), text)
    if len(levels) == 1 and re.fullmatch(
        r"((\w)\2)+", next(iter(levels))
    ):  # AA, Aa and aa are genotypes.
        return {text: text for text in counts}
    return {text: levels[answer_in(text)] for text in counts}


def in_natural_order(levels: set[str]) -> list[str]:
    ordered = sorted(levels, key=_grade)
    for scale in _SCALES:
        if sum(folded(level) in scale for level in levels) > max(2, len(levels) / 2):
            ranks = {word: rank for rank, word in enumerate(scale)}
            return sorted(ordered, key=lambda level: ranks.get(folded(level), len(scale)))
    return ordered


def _grade(level: str) -> tuple[str, float, int, str]:
    """Under 5, 5 to 9 and 10+; 512MB and 2GB; Q2 and Q10."""
    if not (found := _GRADE.match(level)):
        return level, 0, 0, level
    number = float(f"{found['whole'].replace(',', '')}.{found['part'] or 0}")
    size = 1000 ** " kmgt".index((found["size"] or " ")[0].lower())
    side = bool(found["above"]) - bool(found["below"])
    return re.sub(r"\W", "", found["stem"]), number * size, side, level
