# Trains the small model on the kept examples, and deploys it if it agrees more with the big one.
apiVersion: sedna.io/v1alpha1
kind: Dataset
metadata: {name: hard}
spec: {url: /data/loop/hard, format: folder, nodeName: edge-0}
---
apiVersion: sedna.io/v1alpha1
kind: Model
metadata: {name: first}
spec: {url: /data/loop/first/small.joblib, format: joblib}
---
apiVersion: sedna.io/v1alpha1
kind: IncrementalLearningJob
metadata: {name: learn}
spec:
  dataset: {name: hard, trainProb: 0.8}
  initialModel: {name: first}
  outputDir: /data/loop/output
  trainSpec:
    trigger:
      checkPeriodSeconds: 1
      condition: {metric: num_of_samples, operator: ">=", threshold: 300}
    workerSpec:
      scriptDir: /data/loop/scripts
      scriptBootFile: roles.py
      frameworkType: sklearn
      frameworkVersion: "1"
      parameters: [{key: role, value: train}]
  evalSpec:
    workerSpec:
      scriptDir: /data/loop/scripts
      scriptBootFile: roles.py
      frameworkType: sklearn
      frameworkVersion: "1"
      parameters: [{key: role, value: evaluate}]
  deploySpec:
    model: {name: small}
    trigger:
      condition: {metric: agreement_delta, operator: ">", threshold: 0}
    workerSpec:
      scriptDir: /data/loop/scripts
      scriptBootFile: roles.py
      frameworkType: sklearn
      frameworkVersion: "1"
      parameters: [{key: role, value: check}]
