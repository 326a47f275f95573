"""Human versus neural attention in visual question answering."""
