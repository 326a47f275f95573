"""Human attention, as data sets and eye trackers save it."""
