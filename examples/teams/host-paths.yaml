# Goes with `trimtab install --allowed-root '/data/{namespace}'`.
#
# A pod security level allows all host paths or none. This allows a namespace with the label
# example.com/team only its own root. It must be the root itself, as the kubelet follows any link in
# a host path, but none that leads a subPath out of its volume.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: own-host-paths
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, pods/ephemeralcontainers]
  variables:
    - name: containers
      expression: >-
        object.spec.containers + object.spec.?initContainers.orValue([]) +
        object.spec.?ephemeralContainers.orValue([])
    - name: others
      expression: >-
        object.spec.?volumes.orValue([]).filter(
          v, has(v.hostPath) && v.hostPath.path != '/data/' + request.namespace)
  validations:
    # A server with hotUpdateEnabled reads a directory that is named by its job's UID.
    - expression: >-
        variables.others.all(v,
          v.hostPath.path.matches('^/var/lib/trimtab/hot-update/[-0-9a-f]{36}$') &&
          variables.containers.all(c, c.?volumeMounts.orValue([]).all(
            m, m.name != v.name || m.?readOnly.orValue(false))))
      messageExpression: "'the only host path of this namespace is /data/' + request.namespace"
      reason: Forbidden
    - expression: >-
        !object.spec.?hostPID.orValue(false) && variables.containers.all(c,
          !c.?securityContext.?privileged.orValue(false) &&
          size(c.?securityContext.?capabilities.?add.orValue([])) == 0)
      message: hostPID, privileged containers and added capabilities would reach other host paths
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: own-host-paths
spec:
  policyName: own-host-paths
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchExpressions: [{key: example.com/team, operator: Exists}]
