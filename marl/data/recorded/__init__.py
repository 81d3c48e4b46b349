"""Recorded episodes, in the HDF5 layout of the ODIS data sets. `layout` describes it."""
