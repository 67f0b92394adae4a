apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# The cgroups are the machine's, and read-only.
cgroupsPerQOS: false
enforceNodeAllocatable: []
failCgroupV1: false
failSwapOn: false
authentication: {x509: {clientCAFile: /etc/ca.crt}}
clusterDNS: [10.96.0.10]
clusterDomain: cluster.local
volumePluginDir: /var/lib/kubelet/flex
nodeLeaseDurationSeconds: 16
# No image could be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 200Mi}
