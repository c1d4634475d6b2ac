"""The routes: one module per kind, and those that all kinds share."""
