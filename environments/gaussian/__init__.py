"""Gaussian processes: their covariances, conditioning and sampling."""
