# JAX on two pods. Each holds half of the rows, and gradients are averaged over both.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: jax-regression
spec:
  runtimeRef:
    name: jax-distributed
  trainer:
    numNodes: 2
    command:
      - python
      - -c
      - |
        import os
        import jax
        import jax.numpy as jnp
        import numpy as np

        jax.distributed.initialize(
            os.environ["JAX_COORDINATOR_ADDRESS"],
            int(os.environ["JAX_NUM_PROCESSES"]),
            int(os.environ["JAX_PROCESS_ID"]),
        )
        rank = jax.process_index()
        # A pod's rows say nothing of the other pod's weight.
        rows = np.zeros((1, 64, 2), "float32")
        rows[0, :, rank] = np.random.default_rng(rank).normal(size=64)
        targets = rows @ np.float32([3, -2])

        def step(weights, x, y):
            gradient = jax.grad(lambda w: jnp.mean((x @ w - y) ** 2))(weights)
            return weights - 0.5 * jax.lax.pmean(gradient, "pods")

        step, weights = jax.pmap(step, axis_name="pods"), np.zeros((1, 2), "float32")
        for _ in range(50):
            weights = step(weights, rows, targets)
        first, second = np.asarray(weights)[0]
        print(f"process {rank} of {jax.process_count()} learned {first:.2f} and {second:.2f}")
