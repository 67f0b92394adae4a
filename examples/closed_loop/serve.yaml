# A small model at the edge asks a big one about hard images, and keeps them with its answers.
apiVersion: sedna.io/v1alpha1
kind: Model
metadata: {name: small}
spec: {url: /data/loop/served/small.joblib, format: joblib}
---
apiVersion: sedna.io/v1alpha1
kind: Model
metadata: {name: big}
spec: {url: /data/loop/big/big.joblib, format: joblib}
---
apiVersion: sedna.io/v1alpha1
kind: JointInferenceService
metadata: {name: digits}
spec:
  edgeWorker:
    model: {name: small}
    nodeName: edge-0
    hardExampleMining:
      name: CrossEntropy
      parameters: [{key: threshold_cross_entropy, value: "0.9"}]
      keep: {url: /data/loop/hard, maxCount: 2000}
    workerSpec:
      scriptDir: /data/loop/scripts
      scriptBootFile: roles.py
      frameworkType: sklearn
      frameworkVersion: "1"
      parameters: [{key: role, value: edge}]
  cloudWorker:
    model: {name: big}
    nodeName: cloud-0
    workerSpec:
      scriptDir: /data/loop/scripts
      scriptBootFile: roles.py
      frameworkType: sklearn
      frameworkVersion: "1"
      parameters: [{key: role, value: cloud}]
