"""The cluster's network, its DNS and its Services."""
