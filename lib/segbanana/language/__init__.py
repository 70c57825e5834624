"""From what the user types to the labels they mean."""
