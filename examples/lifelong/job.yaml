# Learns to read digits from one camera after another. The scripts are in /data/lifelong/scripts.
apiVersion: sedna.io/v1alpha1
kind: Dataset
metadata: {name: cameras}
spec: {url: /data/lifelong/digits.txt, format: txt, nodeName: edge-0}
---
apiVersion: sedna.io/v1alpha1
kind: LifelongLearningJob
metadata: {name: digits}
spec:
  dataset: {name: cameras, trainProb: 0.8}
  outputDir: /data/lifelong/output
  trainSpec:
    trigger:
      checkPeriodSeconds: 1
      condition: {metric: num_of_samples, operator: ">=", threshold: 100}
    workerSpec:
      scriptDir: /data/lifelong/scripts
      scriptBootFile: train.py
      frameworkType: sklearn
      frameworkVersion: "1"
  evalSpec:
    workerSpec:
      scriptDir: /data/lifelong/scripts
      scriptBootFile: evaluate.py
      frameworkType: sklearn
      frameworkVersion: "1"
  deploySpec:
    workerSpec:
      scriptDir: /data/lifelong/scripts
      scriptBootFile: serve.py
      frameworkType: sklearn
      frameworkVersion: "1"
