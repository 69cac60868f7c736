"""The boundaries at which it is optimal to stop."""
