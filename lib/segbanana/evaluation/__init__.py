"""Measure SegBanana and its critic on labelled cases."""
