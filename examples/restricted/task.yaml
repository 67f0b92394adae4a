# A Task for a namespace with the pod security level `restricted`. With C10D, trimtab adds a
# container that waits for rank 0, which takes the main container's security context.
apiVersion: trimtab.dev/v1alpha1
kind: Task
metadata:
  name: restricted-task
spec:
  type: clustered-task
  custom:
    replicas: 1
    nprocPerNode: 1
    runtime:
      torchrun: {rdzvBackend: C10D}
  template:
    spec:
      containers:
        - name: main
          image: trimtab:latest
          command:
            - python
            - -c
            - |
              import os

              print(f"rank {os.environ['PET_NODE_RANK']} runs as user {os.getuid()}")
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
