"""What Trials and Experiments work out with no cluster: conditions, metrics, templates, search."""
