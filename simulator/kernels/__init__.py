"""Machine code: the `kernel` decorator, and what a kernel may call."""
