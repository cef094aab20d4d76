"""Users' text in a table, which a spreadsheet must not run."""

import re
from typing import Any

HARMLESS = r"[-+]?[$€£¥]?[.,]?\d[\d.,]*([eE][-+]?\d+)? ?[%€°A-Za-z]*|-+|\+"


def inert(cell: Any) -> Any:
    """A cell that a spreadsheet will not run as a formula. Negative numbers stay as they are."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky and not re.fullmatch(HARMLESS, cell.strip()) else cell
