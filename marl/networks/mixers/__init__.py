"""Mixers: from the utilities of the agents to the value of the team."""
