"""`segbanana batch`: list the cases, hand them to workers, remember each outcome, and sum them up."""
