"""Mathematics that algorithms share."""
