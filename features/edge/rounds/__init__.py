"""Train, Eval and Deploy, round after round, for any job that has a `RoundPlan`.

The status alone says where a job stands and which samples it has used. The reconciler makes the
moves that follow from pods, and `messages` those that follow from the nodes' reports.
"""
