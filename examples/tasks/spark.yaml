# A SparkApplication where the Spark operator is installed, and otherwise a JobSet with a standalone
# Spark cluster. The script comes from a ConfigMap; usually it is in the image.
apiVersion: v1
kind: ConfigMap
metadata:
  name: squares
data:
  squares.py: |
    import socket, sys
    from pyspark import SparkContext

    with SparkContext() as spark:
        numbers = spark.parallelize(range(int(sys.argv[1])), 4)
        hosts = numbers.map(lambda _: socket.gethostname()).distinct().collect()
        print(f"{', '.join(hosts)} found {numbers.map(lambda n: n * n).sum()}")
---
apiVersion: trimtab.dev/v1alpha1
kind: Task
metadata:
  name: spark
spec:
  type: spark
  custom:
    mainApplicationFile: local:///scripts/squares.py
    sparkConf:
      spark.executor.instances: "1"
      spark.executor.memory: 512m
  template:
    spec:
      containers:
        - name: main
          image: spark:4.1.2-python3
          args: ["100"]
          volumeMounts: [{name: scripts, mountPath: /scripts}]
      volumes: [{name: scripts, configMap: {name: squares}}]
