"""From templates to HTML. Every value is escaped, so a user's text is never markup."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from mixpipe.core.errors import counted
from mixpipe.inference.description import few
from mixpipe.report.wording import number, percent
from mixpipe.store.atomic import write_atomically
from mixpipe.store.guard import Ledger

REPORT_NAME = "report.html"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("mixpipe", "report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(counted=counted, few=few, number=number, percent=percent)
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def write_page(files: Ledger, template: str, **values: Any) -> None:
    # A file's name may hold bytes that are not text.
    write_atomically(files.claim(REPORT_NAME), render(template, **values).encode(errors="replace"))
