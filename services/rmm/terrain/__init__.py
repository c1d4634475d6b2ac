"""Ground height from point clouds."""
