apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: trimtab
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: trimtab
  endpoints:
    - port: metrics
