# Open MPI on two pods, the launcher and one more, with two processes in each. The runtime starts
# sshd and writes the hostfile. The pods need Open MPI, OpenSSH and mpi4py.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: mpi-allreduce
spec:
  runtimeRef:
    name: openmpi-distributed
  trainer:
    numNodes: 2
    numProcPerNode: 2
    command:
      - mpirun
      - --bind-to
      - none
      - python
      - -c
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
