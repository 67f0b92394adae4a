# One node has only the digits 0 to 4, and the other only 5 to 9. No image leaves its node.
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
metadata: {name: shared}
spec: {url: /data/federated/model.safetensors, format: safetensors}
---
apiVersion: sedna.io/v1alpha1
kind: FederatedLearningJob
metadata: {name: federated}
spec:
  aggregationWorker:
    model: {name: shared}
    template:
      spec:
        nodeName: cloud-0
        containers:
          - name: aggregator
            image: trimtab
            command: [python, -m, trimtab.ops.demo.scripts.aggregate]
            env: [{name: exit_round, value: "30"}]
  trainingWorkers:
    - dataset: {name: low}
      template: &trainer
        spec:
          containers:
            - name: trainer
              image: trimtab
              command: [python, -m, trimtab.ops.demo.scripts.federate]
    - dataset: {name: high}
      template: *trainer
