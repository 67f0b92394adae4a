# The manager needs --presto-endpoint. The rows go to the pod's log.
apiVersion: trimtab.dev/v1alpha1
kind: Task
metadata:
  name: presto
spec:
  type: presto
  custom:
    routingGroup: etl
    catalog: tpch
    schema: tiny
    statement: SELECT name, regionkey FROM nation WHERE name LIKE 'J%' ORDER BY name
