"""Algorithms written as a user's would be, on `marl`, `marl.rl` and each other alone.

`ALGORITHMS` names each as "MODULE:CLASS". A copy of its file runs as `--alg py:FILE:CLASS`.
"""
