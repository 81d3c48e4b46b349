"""The Runner and all that surrounds a run."""
