"""The design file and what follows from it. Plain data: nothing here imports torch."""
