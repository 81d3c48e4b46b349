"""From a request to a run in its folder."""
