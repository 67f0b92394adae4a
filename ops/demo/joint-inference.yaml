# A small model at the edge, which asks a big one in the cloud when it is unsure.
apiVersion: neptune.io/v1alpha1
kind: Model
metadata: {name: small}
spec: {url: /data/joint-inference/small.joblib, format: joblib}
---
apiVersion: neptune.io/v1alpha1
kind: Model
metadata: {name: big}
spec: {url: /data/joint-inference/big.joblib, format: joblib}
---
apiVersion: neptune.io/v1alpha1
kind: JointInferenceService
metadata: {name: joint-inference}
spec:
  edgeWorker:
    model: {name: small}
    nodeName: edge-1
    hardExampleMining:
      name: CrossEntropy
      parameters: [{key: threshold_cross_entropy, value: "0.7"}]
    workerSpec:
      scriptDir: /data/scripts
      scriptBootFile: edge.py
      frameworkType: sklearn
      frameworkVersion: "1"
      parameters: [{key: LC_PERIOD, value: "1"}]
  cloudWorker:
    model: {name: big}
    nodeName: cloud-0
    workerSpec:
      scriptDir: /data/scripts
      scriptBootFile: cloud.py
      frameworkType: sklearn
      frameworkVersion: "1"
