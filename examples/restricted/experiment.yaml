# An Experiment for a namespace with the pod security level `restricted`. The sidecar that reads
# the metrics file runs as the same user as the container that writes it.
apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata:
  name: restricted-tuning
spec:
  objective: {type: minimize, objectiveMetricName: loss}
  algorithm: {algorithmName: random}
  maxTrialCount: 2
  parallelTrialCount: 2
  maxFailedTrialCount: 1
  parameters:
    - name: x
      parameterType: double
      feasibleSpace: {min: "0", max: "1"}
  metricsCollectorSpec:
    collector: {kind: File}
    source:
      fileSystemPath: {kind: File, path: /var/log/katib/metrics.log}
  trialTemplate:
    primaryContainerName: train
    trialParameters:
      - {name: x, reference: x}
    trialSpec:
      apiVersion: batch/v1
      kind: Job
      spec:
        backoffLimit: 0
        template:
          spec:
            restartPolicy: Never
            containers:
              - name: train
                image: trimtab:latest
                args: ["${trialParameters.x}"]
                command:
                  - python
                  - -c
                  - |
                    import os
                    import sys

                    os.umask(0o077)
                    with open("/var/log/katib/metrics.log", "w") as file:
                        print(f"loss={(float(sys.argv[1]) - 0.3) ** 2:.6f}", file=file)
                securityContext:
                  runAsNonRoot: true
                  allowPrivilegeEscalation: false
                  capabilities: {drop: [ALL]}
                  seccompProfile: {type: RuntimeDefault}
