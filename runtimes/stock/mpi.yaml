apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: $name
  labels:
    trainer.kubeflow.org/framework: $framework
  annotations:
    trimtab.dev/start-sshd: "true"
spec:
  mlPolicy:
    numNodes: 1
    mpi:
      runLauncherAsNode: true
      # Kubeflow's SDK writes the user's function into this home.
      sshAuthMountPath: /home/mpiuser/.ssh
  template:
    spec:
      successPolicy:
        operator: All
        targetReplicatedJobs: [launcher]
      failurePolicy:
        maxRestarts: 3
      replicatedJobs:
        - name: launcher
          template:
            metadata:
              labels:
                trainer.kubeflow.org/trainjob-ancestor-step: trainer
            spec: &job
              backoffLimit: 0
              template:
                spec:
                  restartPolicy: Never
                  containers:
                    - name: node
                      image: $image
                      securityContext:
                        runAsUser: 1000
        - name: node
          template:
            spec: *job
