"""The one place where measurements become quality, at_stake and findings."""
