# Two pods of two processes each. torchrun reads all that it needs from its environment.
apiVersion: trimtab.dev/v1alpha1
kind: Task
metadata:
  name: clustered
spec:
  type: clustered-task
  custom:
    replicas: 2
    nprocPerNode: 2
    failurePolicy: {maxRestarts: 2, restartOnHostMaintenance: true}
  template:
    spec:
      containers:
        - name: main
          image: pytorch/pytorch:2.7.1-cuda12.8-cudnn9-runtime
          command: [torchrun, --no-python, python, -c]
          args:
            - |
              import torch
              import torch.distributed as dist

              dist.init_process_group("gloo")
              total = torch.tensor(dist.get_rank())
              dist.all_reduce(total)
              print(f"the ranks of {dist.get_world_size()} processes add up to {total.item()}")
              dist.destroy_process_group()
