"""States that jump at Poisson times."""
