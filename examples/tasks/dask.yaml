# A DaskJob where Dask's operator is installed, and otherwise a JobSet.
apiVersion: trimtab.dev/v1alpha1
kind: Task
metadata:
  name: dask
spec:
  type: dask
  custom:
    workers:
      numberOfWorkers: 2
      resources:
        limits: [{name: CPU, value: "1"}, {name: MEMORY, value: 1Gi}]
  template:
    spec:
      containers:
        - name: main
          image: ghcr.io/dask/dask:latest
          command: [python, -c]
          args:
            - |
              from distributed import Client

              with Client() as client:
                  client.wait_for_workers(2)
                  squares = client.map(pow, range(100), [2] * 100)
                  total = client.submit(sum, squares).result()
                  print(f"{sum(client.nthreads().values())} threads found {total}")
