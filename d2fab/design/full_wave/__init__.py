"""What a design knows of its solves of Maxwell's equations without torch: how fine, how costly and how many."""
