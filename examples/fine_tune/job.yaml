# Fine-tunes distilgpt2 on two pods, in the queue `team`. The image needs PyTorch and transformers.
#   kubectl create configmap fine-tune --from-file=train.py
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: fine-tune
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 5Gi}
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: fine-tune
  labels:
    kueue.x-k8s.io/queue-name: team
    kueue.x-k8s.io/priority-class: low
spec:
  runtimeRef:
    name: torch-distributed
  trainer:
    image: huggingface/transformers-pytorch-gpu
    numNodes: 2
    resourcesPerNode:
      requests: {cpu: 1, memory: 4Gi}
    command: [torchrun, /script/train.py, --output=/output]
    # Pods that cannot reach the hub, as on the local cluster, need a folder here.
    args: [--model=distilbert/distilgpt2]
    env:
      - {name: OMP_NUM_THREADS, value: "1"}
      - {name: HF_HUB_DISABLE_TELEMETRY, value: "1"}
  runtimePatches:
    - manager: example.com/fine-tune
      trainingRuntimeSpec:
        template:
          spec:
            replicatedJobs:
              - name: node
                template:
                  spec:
                    template:
                      spec:
                        volumes:
                          - {name: script, configMap: {name: fine-tune}}
                          - {name: output, persistentVolumeClaim: {claimName: fine-tune}}
                        containers:
                          - name: node
                            volumeMounts:
                              - {name: script, mountPath: /script}
                              - {name: output, mountPath: /output}
