"""What `trimtab status` shows: jobs, their children down to the pods, and why they wait."""
