"""The edge kinds under the group that Neptune, which became Sedna, gave them."""
