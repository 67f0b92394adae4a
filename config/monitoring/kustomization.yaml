# Apart from `default`, because it needs the Prometheus operator's CRDs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: trimtab-system
resources:
  - service-monitor.yaml
configMapGenerator:
  - name: trimtab-dashboard
    files: [dashboard.json]
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
