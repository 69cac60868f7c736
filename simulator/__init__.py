"""The clock, groups, schedules, results and studies."""
