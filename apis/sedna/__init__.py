"""The edge kinds under the group that Sedna gave them."""
