"""Train, Eval and Deploy, round after round: what incremental and lifelong jobs share."""
