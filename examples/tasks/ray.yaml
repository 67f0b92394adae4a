# A RayJob where KubeRay is installed, and otherwise a JobSet that starts and stops Ray itself.
apiVersion: trimtab.dev/v1alpha1
kind: Task
metadata:
  name: ray
spec:
  type: ray
  custom:
    rayCluster:
      headGroupSpec:
        rayStartParams: {num-cpus: "0"}
      workerGroupSpec:
        - groupName: small
          replicas: 2
          rayStartParams: {num-cpus: "1"}
    runtimeEnvYaml: |
      env_vars: {POWER: "2"}
    shutdownAfterJobFinishes: true
  template:
    spec:
      containers:
        - name: main
          image: rayproject/ray:2.54.0
          command: [python, -c]
          args:
            - |
              import os, socket, ray

              @ray.remote(num_cpus=1)
              class Part:
                  def total(self, numbers):
                      return socket.gethostname(), sum(n ** int(os.environ["POWER"]) for n in numbers)

              parts = [Part.remote() for _ in range(2)]
              sums = dict(ray.get([p.total.remote(range(i, 100, 2)) for i, p in enumerate(parts)]))
              print(f"{len(sums)} workers found {sum(sums.values())}")
