"""The agent that runs on each node, as `trimtab agent`."""
