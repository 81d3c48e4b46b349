"""Compiled forms of the networks' layers, for the CPU."""
