# A model that learns from the lines appended to a file, and is deployed only if it gets better.
apiVersion: sedna.io/v1alpha1
kind: Dataset
metadata: {name: stream}
spec: {url: /data/incremental/digits.txt, format: txt, nodeName: edge-0}
---
apiVersion: sedna.io/v1alpha1
kind: Model
metadata: {name: initial}
spec: {url: /data/incremental/initial/model.joblib, format: joblib}
---
apiVersion: sedna.io/v1alpha1
kind: Model
metadata: {name: deployed}
spec: {url: /data/incremental/deployed/model.joblib, format: joblib}
---
apiVersion: sedna.io/v1alpha1
kind: IncrementalLearningJob
metadata: {name: incremental}
spec:
  dataset: {name: stream, trainProb: 0.8}
  initialModel: {name: initial}
  outputDir: /data/incremental/output
  trainSpec:
    trigger:
      checkPeriodSeconds: 1
      condition: {metric: num_of_samples, operator: ">=", threshold: 100}
    workerSpec:
      scriptDir: /data/scripts
      scriptBootFile: train.py
      frameworkType: sklearn
      frameworkVersion: "1"
      parameters: [{key: epochs, value: "10"}]
  evalSpec:
    workerSpec:
      scriptDir: /data/scripts
      scriptBootFile: evaluate.py
      frameworkType: sklearn
      frameworkVersion: "1"
  deploySpec:
    model: {name: deployed, hotUpdateEnabled: true, pollPeriodSeconds: 1}
    trigger:
      condition: {metric: accuracy_delta, operator: ">", threshold: 0}
    workerSpec:
      scriptDir: /data/scripts
      scriptBootFile: serve.py
      frameworkType: sklearn
      frameworkVersion: "1"
