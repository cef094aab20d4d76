"""From data and a plan to a fitted model. Nothing here knows a particular family or algorithm."""
