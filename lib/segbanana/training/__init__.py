"""Fits a network to labelled and unlabelled cases."""
