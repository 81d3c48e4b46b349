"""Learned models of an environment. `Dynamics` is the whole, around an `Ensemble` or a `GAN`."""
