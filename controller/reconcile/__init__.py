"""Takes a controller from an event to a finished run of the user's function."""
