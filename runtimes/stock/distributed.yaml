apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: $name
  labels:
    trainer.kubeflow.org/framework: $framework
spec:
  mlPolicy:
    numNodes: 1
    $framework: {}
  template:
    spec:
      # A rank cannot rejoin its peers alone, so one lost pod fails the Job and all start again.
      failurePolicy:
        maxRestarts: 3
      replicatedJobs:
        - name: node
          template:
            metadata:
              labels:
                trainer.kubeflow.org/trainjob-ancestor-step: trainer
            spec:
              backoffLimit: 0
              template:
                spec:
                  restartPolicy: Never
                  containers:
                    - name: node
                      image: $image
