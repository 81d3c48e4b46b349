"""The `marl` command: parsing and printing only. Heavy imports happen inside commands."""
