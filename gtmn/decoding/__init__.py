"""Searching for responses."""
