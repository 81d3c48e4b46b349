"""Adapters for environments from other packages and from users."""
