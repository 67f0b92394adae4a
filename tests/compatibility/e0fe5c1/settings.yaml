apiVersion: trimtab.dev/v1alpha1
kind: ManagerSettings
features: [jobset]
namespace: [a, b]
leader-elect: true
shards: 4
