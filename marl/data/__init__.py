"""Episodes, batches and replay."""
