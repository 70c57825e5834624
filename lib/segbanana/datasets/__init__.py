"""Labelled cases, and retrieval of the slices most like a query."""
