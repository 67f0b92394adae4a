# No edge features, and so no agents. Leave out a stand-in whose operator is installed.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../manager
components:
  - ../../features/jobset
  - ../../features/kubeflow-jobs
  - ../../features/trainjob
