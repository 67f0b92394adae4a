# The edge features alone. Each needs `dataset` and the agents.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../manager
components:
  - ../../features/dataset
  - ../../features/federated
  - ../../features/incremental
  - ../../features/joint-inference
  - ../../features/lifelong
  - ../../agents
