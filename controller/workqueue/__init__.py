"""The queue between events and workers, and its rate limiters."""
