"""Q-learning with value decomposition.

What `paper` follows, and where `fast` differs from it:

- QPLEX: wjh720/QPLEX. On SMAC, 4 one-layer `mixer.kernels` and two updates per episode, for 2.1M
  steps; elsewhere 10 of three layers. `fast` has 4, of three layers only in tiny games.
- Qatten: the attention settings there, with `mixer.weighted` on MMM2 and 3s5z_vs_3s6z, and
  `mixer.nonlinear` on MMM2. `fast` has neither.
- QTRAN: oxwhirl/pymarl for base, and Sonkyunghwan/QTRAN's weights for alt. `mixer.opt_weight` is 1,
  and `mixer.nopt_weight` 0.1 for base and 1 for alt. `fast` has both 1, or 0.1 in battles.
- Weighted QMIX: oxwhirl/wqmix. `alpha` is 0.1, or in battles OW's 0.5, which CW takes too.
  `central_hidden` is 256, and 64 in `fast`.
"""
