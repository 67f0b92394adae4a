# Each node has this directory as /data/flower/app, and the image has trimtab[flower].
# A line of each Dataset is an image of scikit-learn's digits: 64 pixels from 0 to 1, and then its
# digit, with spaces between them. edge-0 has the digits 0 to 4, and edge-1 the others.
apiVersion: sedna.io/v1alpha1
kind: Dataset
metadata: {name: low}
spec: {url: /data/federated/low.txt, format: txt, nodeName: edge-0}
---
apiVersion: sedna.io/v1alpha1
kind: Dataset
metadata: {name: high}
spec: {url: /data/federated/high.txt, format: txt, nodeName: edge-1}
---
apiVersion: sedna.io/v1alpha1
kind: Model
metadata: {name: digits}
spec: {url: /data/flower/output/model.safetensors, format: safetensors}
---
apiVersion: sedna.io/v1alpha1
kind: FederatedLearningJob
metadata: {name: flower}
spec:
  strategy:
    name: FedAdam
    parameters: {eta: 0.3}
  aggregationWorker:
    model: {name: digits}
    template:
      spec:
        nodeName: cloud-0
        containers:
          - name: aggregator
            image: example.com/trimtab-with-flower
            command: [python, aggregator.py]
            workingDir: /app
            volumeMounts: [{name: app, mountPath: /app, readOnly: true}]
            env:
              - {name: exit_round, value: "50"}
              - {name: exit_when, value: accuracy >= 0.94}
        volumes: [{name: app, hostPath: {path: /data/flower/app}}]
  trainingWorkers:
    - dataset: {name: low}
      template: &trainer
        spec:
          containers:
            - name: trainer
              image: example.com/trimtab-with-flower
              command: [python, trainer.py]
              workingDir: /app
              volumeMounts: [{name: app, mountPath: /app, readOnly: true}]
          volumes: [{name: app, hostPath: {path: /data/flower/app}}]
    - dataset: {name: high}
      template: *trainer
