"""A fitted model's summary, as a fragment for a notebook."""

from collections.abc import Iterable, Mapping
from typing import Any

from mixpipe.fitting.model import Model
from mixpipe.inference.description import Description, brief
from mixpipe.report import tables
from mixpipe.report.pages import render
from mixpipe.report.profiles import Profiles

MOST_COLUMNS = 12


def summary_html(
    model: Model,
    facts: Mapping[str, Any],
    warnings: Iterable[str] = (),
    description: Description | None = None,
    otherwise: str | None = None,
) -> str:
    """The facts, the warnings and each component's profile. Its styles reach nothing outside it."""
    profiles = Profiles(model, MOST_COLUMNS)
    return render(
        "notebook.html",
        profiles=profiles,
        logits=tables.logits(model),
        facts=facts,
        description=description and description._replace(groups=brief(description.groups)),
        otherwise=otherwise,
        warnings=list(warnings),
    )
