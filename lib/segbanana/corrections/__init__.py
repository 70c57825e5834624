"""What a click, scribble, lasso or box does to a mask: on its own slice, and as far as the same error goes."""
