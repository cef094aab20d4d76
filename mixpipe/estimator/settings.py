"""A plugin's options as an estimator's own, so that `family__covariance` can be searched over."""

from typing import Any, Self

from sklearn.base import BaseEstimator

from mixpipe.core import registry
from mixpipe.core.errors import MixpipeError
from mixpipe.core.options import checked_options, options_of


class PluginOptions(BaseEstimator):
    """Whether the plugin was given by name or as an instance. An instance is never changed."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        settings = super().get_params(deep=False)
        for kind in [name for name in settings if deep and name in registry.KINDS]:
            try:
                options = options_of(self._plugin(kind))
            except (MixpipeError, AttributeError, TypeError, ValueError):
                continue  # A bad setting is for `fit` to report.
            settings |= {f"{kind}__{name}": value for name, value in options.items()}
        return settings

    def set_params(self, **settings: Any) -> Self:
        nested: dict[str, dict[str, Any]] = {}
        for key in [
            key for key in settings if key.partition("__")[0] in registry.KINDS and "__" in key
        ]:
            kind, _, option = key.partition("__")
            nested.setdefault(kind, {})[option] = settings.pop(key)
        super().set_params(**settings)
        for kind, options in nested.items():
            plugin = self._plugin(kind)
            checked_options(type(plugin), options := options_of(plugin) | options, kind)
            setattr(self, kind, type(plugin)(**options))
        return self

    def _plugin(self, kind: str) -> Any:
        plugin = getattr(self, kind)
        return registry.create(kind, plugin) if isinstance(plugin, str) else plugin
