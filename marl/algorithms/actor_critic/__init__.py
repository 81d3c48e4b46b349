"""Off-policy actor-critic methods: MADDPG, MATD3, MASAC and P-DDPG."""
