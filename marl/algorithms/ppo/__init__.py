"""MAPPO and IPPO: one on-policy learner, whose critic sees the state or one observation."""
