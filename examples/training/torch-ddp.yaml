# PyTorch DDP on two pods, with scikit-learn's handwritten digits. The runtime tells torchrun the
# rest through its environment. The pods need both libraries.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: torch-ddp
spec:
  runtimeRef:
    name: torch-distributed
  trainer:
    numNodes: 2
    command:
      - torchrun
      - --no-python
      - python
      - -c
      - |
        import torch
        import torch.distributed as dist
        from sklearn.datasets import load_digits
        from sklearn.model_selection import train_test_split
        from torch import nn

        torch.set_num_threads(1)
        dist.init_process_group("gloo")
        rank, ranks = dist.get_rank(), dist.get_world_size()

        images, digits = load_digits(return_X_y=True)
        parts = train_test_split(images.astype("float32") / 16, digits, test_size=0.2, random_state=0)
        train_x, test_x, train_y, test_y = map(torch.from_numpy, parts)
        own_x, own_y = train_x[rank::ranks], train_y[rank::ranks]
        print(f"rank {rank} of {ranks} holds {len(own_y)} of {len(train_y)} training rows")

        torch.manual_seed(rank)
        network = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
        model = nn.parallel.DistributedDataParallel(network)
        optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
        for step in range(1, 201):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(own_x), own_y)
            loss.backward()
            optimizer.step()
            if step % 50 == 0:
                print(f"step {step}: loss {loss.item():.4f} on own rows")

        with torch.no_grad():
            accuracy = (network(test_x).argmax(1) == test_y).float().mean()
            weights = sum(each.sum() for each in network.parameters())
        print(f"held-out accuracy {accuracy:.4f}, sum of weights {weights:.6f}")
        dist.destroy_process_group()
