"""What marks are worth, and the fit of the coefficients that answer them."""
