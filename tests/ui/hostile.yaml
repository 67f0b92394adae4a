# Text that would run or load something if the page took it for markup.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: crash
  annotations:
    note: </pre><img src=x onerror=alert(1)>
spec:
  runtimeRef: {name: torch-distributed}
  trainer:
    command:
      - python
      - -c
      - |
        print("\x1b]0;title\x07\x1b[31m<script>alert(2)</script> {{ alert(3) }}\x1b[0m")
        raise ValueError("<img src=x onerror=alert(4)>")
---
apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata:
  name: odd
spec:
  objective:
    type: minimize
    objectiveMetricName: <img src=x onerror=alert(5)>
    additionalMetricNames: [__proto__]
  algorithm: {algorithmName: grid}
  maxTrialCount: 4
  parallelTrialCount: 4
  metricsCollectorSpec:
    collector: {kind: StdOut}
    source:
      filter: {metricsFormat: ['^(.+) is ([0-9.]+)$']}
  parameters:
    - name: <b>mode</b>
      parameterType: categorical
      feasibleSpace: {list: ["=alert(6)", "<a href='javascript:alert(7)'>x</a>"]}
    - name: rate
      parameterType: discrete
      feasibleSpace: {list: ["0.1", "0.3"]}
  trialTemplate:
    retain: true
    primaryContainerName: train
    trialParameters:
      - {name: mode, reference: <b>mode</b>}
      - {name: rate, reference: rate}
    trialSpec:
      apiVersion: batch/v1
      kind: Job
      spec:
        template:
          spec:
            restartPolicy: Never
            containers:
              - name: train
                image: ignored
                args: ["${trialParameters.mode}", "${trialParameters.rate}"]
                command:
                  - python
                  - -c
                  - |
                    import sys

                    for step in range(30):
                        loss = (1 - float(sys.argv[2])) ** step + len(sys.argv[1]) / 100
                        print(f"<img src=x onerror=alert(5)> is {loss:.6f}\n__proto__ is {step}")
