"""HTTP and process wiring."""

VERSION = "0.1.0"
