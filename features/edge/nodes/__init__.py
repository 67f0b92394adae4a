"""The manager's side of the connection to the nodes' agents."""
