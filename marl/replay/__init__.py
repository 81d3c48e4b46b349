"""Replay of past episodes."""
