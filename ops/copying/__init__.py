"""What `trimtab cp` does: copies between this machine, claims, nodes, S3 and what jobs keep."""
