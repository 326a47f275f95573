"""Ways to read a model's attention, each written once for every model that can serve it."""
