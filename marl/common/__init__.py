"""What everything needs. Nothing here imports torch."""
