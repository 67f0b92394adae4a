# training-operator's TFJob, which trimtab runs where that operator is absent. Two workers find each
# other through TF_CONFIG. Each holds half of the rows, and gradients are averaged over both.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: tf-regression
spec:
  successPolicy: AllWorkers
  tfReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: tensorflow
              image: tensorflow/tensorflow:2.18.0
              command:
                - python
                - -c
                - |
                  import numpy as np
                  import tensorflow as tf

                  strategy = tf.distribute.MultiWorkerMirroredStrategy()
                  rank = strategy.cluster_resolver.task_id
                  # A pod's rows say nothing of the other pod's weight.
                  rows = np.zeros((64, 2), "float32")
                  rows[:, rank] = np.random.default_rng(rank).normal(size=64)
                  targets = rows @ np.float32([3, -2])

                  def gradient(weights):
                      with tf.GradientTape() as tape:
                          tape.watch(weights)
                          loss = tf.reduce_mean((tf.linalg.matvec(rows, weights) - targets) ** 2)
                      return tape.gradient(loss, weights)

                  weights = tf.zeros(2)
                  for _ in range(50):
                      own = strategy.run(gradient, args=(weights,))
                      weights -= 0.5 * strategy.reduce("MEAN", own, axis=None)
                  first, second = weights.numpy()
                  workers = strategy.num_replicas_in_sync
                  print(f"worker {rank} of {workers} learned {first:.2f} and {second:.2f}")
