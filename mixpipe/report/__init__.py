"""HTML for people: a run's page, a sweep's page, and a model's summary in a notebook."""

from mixpipe.report.notebook import summary_html

__all__ = ["summary_html"]
