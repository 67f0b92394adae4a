# A TrainJob of a stock runtime, for a namespace with the pod security level `restricted`.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: restricted-training
spec:
  runtimeRef:
    name: torch-distributed
  trainer:
    image: trimtab:latest
    numNodes: 2
    command:
      - python
      - -c
      - |
        import os

        print(f"rank {os.environ['PET_NODE_RANK']} runs as user {os.getuid()}")
  runtimePatches:
    - manager: example.com/restricted
      trainingRuntimeSpec:
        template:
          spec:
            replicatedJobs:
              - name: node
                template:
                  spec:
                    template:
                      spec:
                        # For an image whose user is root, add runAsUser and fsGroup here.
                        securityContext:
                          runAsNonRoot: true
                          seccompProfile: {type: RuntimeDefault}
                        containers:
                          - name: node
                            securityContext:
                              allowPrivilegeEscalation: false
                              capabilities: {drop: [ALL]}
