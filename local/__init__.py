"""The local cluster behind `trimtab up`."""
