apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata:
  name: $name
  labels:
    trainer.kubeflow.org/framework: $framework
spec:
  mlPolicy:
    numNodes: 1
    torch: {}
  template:
    spec:
      failurePolicy:
        maxRestarts: 3
        rules:
          # Its Job has tried again already.
          - name: initializerFailed
            action: FailJobSet
            targetReplicatedJobs: [dataset-initializer, model-initializer]
      volumeClaimPolicies:
        - templates:
            - metadata:
                name: initializer
              spec:
                accessModes: [ReadWriteOnce]
                resources:
                  requests:
                    storage: 20Gi
      replicatedJobs:
        - name: dataset-initializer
          template:
            metadata:
              labels:
                trainer.kubeflow.org/trainjob-ancestor-step: dataset-initializer
            spec:
              backoffLimit: 2
              podFailurePolicy: &unless-hopeless
                rules:
                  - action: FailJob
                    onExitCodes: {operator: In, values: [2]}
              template:
                spec:
                  restartPolicy: Never
                  # A new volume belongs to root, and this group is what lets the pod write to it.
                  securityContext: &writer
                    fsGroup: 65532
                    fsGroupChangePolicy: OnRootMismatch
                  containers:
                    - name: dataset-initializer
                      image: $trimtab
                      command: [trimtab, download, dataset]
                      env:
                        - {name: STORAGE_URI, value: $dataset}
                      securityContext: &restricted
                        runAsNonRoot: true
                        allowPrivilegeEscalation: false
                        capabilities: {drop: [ALL]}
                        seccompProfile: {type: RuntimeDefault}
                      terminationMessagePolicy: FallbackToLogsOnError
                      volumeMounts: &workspace
                        - {name: initializer, mountPath: /workspace}
        - name: model-initializer
          template:
            metadata:
              labels:
                trainer.kubeflow.org/trainjob-ancestor-step: model-initializer
            spec:
              backoffLimit: 2
              podFailurePolicy: *unless-hopeless
              template:
                spec:
                  restartPolicy: Never
                  securityContext: *writer
                  containers:
                    - name: model-initializer
                      image: $trimtab
                      command: [trimtab, download, model]
                      env:
                        - {name: STORAGE_URI, value: $model}
                      securityContext: *restricted
                      terminationMessagePolicy: FallbackToLogsOnError
                      volumeMounts: *workspace
        - name: node
          dependsOn:
            - {name: dataset-initializer, status: Complete}
            - {name: model-initializer, status: Complete}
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
                      command: $command
                      resources: $resources
                      volumeMounts: *workspace
