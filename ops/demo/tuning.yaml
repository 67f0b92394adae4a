# Tunes a support vector machine on scikit-learn's handwritten digits. Each Trial is a Job, and its
# metric is read from what it prints.
apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata:
  name: tuning
spec:
  objective: {type: maximize, objectiveMetricName: accuracy}
  algorithm:
    algorithmName: tpe
    algorithmSettings:
      - {name: n_startup_trials, value: "3"}
      - {name: random_state, value: "0"}
  maxTrialCount: 6
  parallelTrialCount: 2
  maxFailedTrialCount: 1
  parameters:
    - name: c
      parameterType: double
      feasibleSpace: {min: "0.1", max: "100", distribution: logUniform}
    - name: gamma
      parameterType: double
      feasibleSpace: {min: "0.00001", max: "0.01", distribution: logUniform}
  trialTemplate:
    retain: true
    primaryContainerName: train
    trialParameters:
      - {name: c, reference: c}
      - {name: gamma, reference: gamma}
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
                args: ["${trialParameters.c}", "${trialParameters.gamma}"]
                command:
                  - python
                  - -c
                  - |
                    import sys

                    from sklearn.datasets import load_digits
                    from sklearn.model_selection import cross_val_score
                    from sklearn.svm import SVC

                    c, gamma = map(float, sys.argv[1:])
                    scores = cross_val_score(SVC(C=c, gamma=gamma), *load_digits(return_X_y=True), cv=3)
                    print(f"accuracy={scores.mean():.4f}")
