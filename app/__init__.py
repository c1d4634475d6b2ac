"""HTTP and process wiring."""
