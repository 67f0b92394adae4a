# Open MPI on two workers, with two processes in each. The pods need Open MPI, OpenSSH and mpi4py.
# An image that is made for mpi-operator has its own settings of SSH, and then the manifest needs
# neither the workers' command nor the launcher's options for ssh.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: pi
spec:
  slotsPerWorker: 2
  sshAuthMountPath: /keys
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy:
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      template:
        spec:
          securityContext: {runAsUser: 1000}
          containers:
            - name: launcher
              image: example.com/openmpi
              env:
                - name: PRTE_MCA_plm_ssh_args
                  value: -p 2222 -i /keys/id_rsa -i /keys/id_ecdsa -o StrictHostKeyChecking=no
              command: [mpirun, --bind-to, none, -x, PATH, python, -c]
              args:
                - |
                  import socket
                  from mpi4py import MPI

                  world = MPI.COMM_WORLD
                  # Each rank sums its share of the slices under a quarter circle.
                  slices = range(world.rank, 1_000_000, world.size)
                  pi = world.allreduce(sum(4e-6 / (1 + ((i + 0.5) * 1e-6) ** 2) for i in slices))
                  hosts = world.gather(socket.gethostname())
                  if world.rank == 0:
                      print(f"pi is {pi:.8f}, by ranks on {' '.join(hosts)}")
    Worker:
      replicas: 2
      template:
        spec:
          securityContext: {runAsUser: 1000}
          containers:
            - name: worker
              image: example.com/openmpi
              command: [sh, -c]
              args:
                - >-
                  exec "$(command -v sshd)" -De -f /dev/null -p 2222 -o PidFile=none
                  -h /keys/id_rsa -h /keys/id_ecdsa -o StrictModes=no
                  -o AuthorizedKeysFile=/keys/authorized_keys -o SetEnv="PATH=$PATH"
              readinessProbe:
                tcpSocket: {port: 2222}
                periodSeconds: 1
