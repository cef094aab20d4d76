"""Rewrites `key=value` words so that Hydra takes paths and names as they were typed.

Hydra's grammar refuses commas, brackets, `=` and non-ASCII letters, turns `2024_01` into a
number and expands `${...}`. An option's annotation says whether its value is text.
"""

import re
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from hydra.core.override_parser.types import Quote, QuotedString

from mixpipe.cli.settings import COLUMN_GROUPS, GROUPS, annotations, root_options

FOLDERS = ("hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir")
QUOTED = r"""'[^']*'|"[^"]*\""""


def key_of(word: str) -> str:
    return word.partition("=")[0].lstrip("+~")


def protect(word: str, sweeping: bool) -> str:
    """The same override in Hydra's grammar."""
    prefixed_key, equals, value = word.partition("=")
    key = key_of(word)
    if key in FOLDERS and equals:
        return f"{prefixed_key}={_folder(_unquoted(value))}"
    if key == "experiment" and equals:  # Many Hydra projects spell it `+experiment=`.
        return f"{key}={value}"
    group, _, option = key.partition(".")
    if word.startswith("~") or not (
        equals and (option or value.startswith("{") or annotations(key))
    ):
        return word
    if group not in (*GROUPS, *root_options()):
        return word
    if key == COLUMN_GROUPS and value.startswith("{"):
        return f"++{key}={','.join(map(_column_groups, _split(value)))}"
    if value == ",":  # A decimal mark or a separator, and no sweep.
        return f"++{key}=','"
    if key == "dataset.missing" or key.startswith("dataset.missing."):
        return f"++{key}={','.join(map(_missing, _split(value) if sweeping else [value]))}"
    # The plugins check their own options, with better messages; `++` also fills a null mapping.
    shapes = {shape for annotation in annotations(key) for shape in _shapes(annotation)}
    if shapes - {type(None)} not in ({str}, {list}) or re.fullmatch(r"choice\(.*\)", value):
        return f"++{key}={value}"
    choices = _split(value) if sweeping and not _is_a_path(value) else [value]
    return f"++{key}={','.join(_text(choice, shapes) for choice in choices)}"


def literal(text: str) -> str:
    """Text that survives both Hydra's grammar and OmegaConf's interpolation."""
    return _quoted(re.sub(r"(\\*)\$\{", r"\1\1\\${", text))


def _text(value: str, shapes: set[Any]) -> str:
    if value == "null" and type(None) in shapes:
        return value
    if str in shapes:
        return literal(_unquoted(value))
    items = value[1:-1] if value.startswith("[") and value.endswith("]") else value
    return f"[{','.join(literal(_unquoted(item.strip())) for item in _split(items) if item)}]"


def _column_groups(mapping: str) -> str:
    entries = (entry.partition(":") for entry in _split(mapping[1:].removesuffix("}")) if entry)
    groups = (f"{family.strip()}:{_text(names.strip(), {list})}" for family, _, names in entries)
    return f"{{{','.join(groups)}}}"


def _missing(value: str) -> str:
    """Codes by column become pairs, since Hydra's keys cannot be quoted."""
    shapes = {list, type(None)}
    if not value.startswith("{"):
        return _text(value, shapes)
    found = (re.match(rf"\s*({QUOTED}|[^:]*):?(.*)", entry) for entry in _split(value[1:-1]))
    entries = ((_unquoted(each[1].strip()), each[2].strip()) for each in found if each)
    pairs = (f"[{literal(name)},{_text(codes, shapes)}]" for name, codes in entries)
    return f"[{','.join(pairs)}]"


def _folder(value: str) -> str:
    """Folders keep the interpolations that name a resolver or a key, as Hydra's users expect."""
    keys = "|".join(["hydra", *GROUPS, *root_options()])
    return _quoted(value) if re.search(rf"\$\{{([\w.]+:|({keys})[.}}])", value) else literal(value)


def _shapes(annotation: Any) -> set[Any]:
    """The alternatives of a union, with `list` standing for a sequence of text."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _shapes(arguments[0])
    if origin in (Union, UnionType):
        return {shape for argument in arguments for shape in _shapes(argument)}
    if origin in (list, tuple) and set(arguments) - {...} == {str}:
        return {list}
    return {annotation if annotation in (str, type(None)) else Any}


def _split(text: str) -> list[str]:
    """Split at the commas that are outside brackets and quoted items."""
    parts, depth = [""], 0
    for token in re.findall(rf"(?:^|(?<=[,\[{{]))\s*(?:{QUOTED})|.", text, re.DOTALL):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == "," and depth <= 0:
            parts.append("")
        else:
            parts[-1] += token
    return parts


def _is_a_path(text: str) -> bool:
    try:
        return Path(text).expanduser().exists()
    except OSError:  # A long list of choices is too long a name.
        return False


def _unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(QUOTED, text) else text


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()
