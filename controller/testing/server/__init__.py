"""An API server in memory. Objects are plain JSON, and a stored one is never changed in place."""
