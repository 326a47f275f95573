"""Human attention, from each source into one form."""
