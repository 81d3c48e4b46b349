"""Recorded episodes, in the HDF5 layout of the ODIS data sets. docs/without-env.md describes it."""
