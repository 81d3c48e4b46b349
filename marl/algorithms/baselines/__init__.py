"""Algorithms written as a user's would be, on `marl`, `marl.rl` and each other alone.

`ALGORITHMS` names each as "MODULE:CLASS". A copy of its file runs as `--alg py:FILE:CLASS`.

The defaults of COMA, A2C and FACMAC depart from the papers with SOAP, softer policies and critics
shaped like the agent. Under `paper` too, dead agents are left out of the actors' losses and
FACMAC's mixer, and a rollout is whole episodes.
"""
