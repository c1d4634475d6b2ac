"""What is kept: models, observations, versions and jobs, on SQLite or Redis."""
