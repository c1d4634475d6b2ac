"""Where and when people are: Warped Hypertime over space."""
