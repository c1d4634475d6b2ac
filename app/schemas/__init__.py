"""Requests and replies, one module per kind."""
