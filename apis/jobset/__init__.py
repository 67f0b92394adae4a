"""JobSet: a group of Jobs that run, restart and end together."""
