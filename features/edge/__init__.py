"""What the edge features share: the way to the agents, and how workers become pods."""
