"""Creates, updates and deletes objects, and collects garbage."""
