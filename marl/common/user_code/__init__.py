"""Users' code as part of a run: how it is named, when it has changed, and when it may be run."""
