# The manager needs --hive-endpoint. The queries run in order, in one session.
apiVersion: trimtab.dev/v1alpha1
kind: Task
metadata:
  name: hive
spec:
  type: hive
  custom:
    queryCollection:
      queries:
        - query: CREATE TABLE IF NOT EXISTS numbers (n INT); INSERT OVERWRITE TABLE numbers VALUES (3), (4)
          retryCount: 2
        - query: SELECT sum(n * n) AS squares FROM numbers
          timeoutSec: 300
