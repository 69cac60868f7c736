"""When a group wakes, how lazily it keeps up with the clock, and what a wake-up then sets off."""
