# The manager needs --databricks-host, and the namespace a Secret:
#   kubectl create secret generic databricks-token --from-file=token
apiVersion: trimtab.dev/v1alpha1
kind: Task
metadata:
  name: databricks
spec:
  type: databricks
  retries: 1
  timeoutSeconds: 3600
  custom:
    mainApplicationFile: dbfs:/scripts/squares.py
    databricksConf:
      new_cluster: {spark_version: 16.4.x-scala2.12, node_type_id: m5.large, num_workers: 2}
