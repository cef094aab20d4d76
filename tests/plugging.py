"""Plugins that a test loads, and that leave the registry as it was."""

from contextlib import ExitStack, contextmanager
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace
from unittest.mock import patch

from mixpipe.core import registry

EXAMPLES = Path(__file__).parents[1] / "examples"


@contextmanager
def plugged(*files):
    """Registers these files' plugins for a while, and no other test's. Gives what they define."""
    with ExitStack() as stack:
        for kind in registry.KINDS:
            plugins = registry.available(kind)
            built_in = {name: cls for name, cls in plugins.items() if registry.is_built_in(cls)}
            stack.enter_context(patch.dict(plugins, built_in, clear=True))
            stack.enter_context(patch.dict(registry._displaced[kind]))
        defined = [run_path(str(file), run_name=file.stem) for file in files]
        yield SimpleNamespace(**{name: each for own in defined for name, each in own.items()})
