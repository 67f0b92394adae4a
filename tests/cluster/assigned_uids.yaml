# As OpenShift does, give a pod its uid, and refuse one that names another. The agents are exempt,
# as they are there once they have been given the `privileged` security context constraint.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: assigned-uids}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: trimtab-system}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  matchConditions:
    - {name: not-exempt, expression: "object.spec.serviceAccountName != 'trimtab-agent'"}
    - {name: has-none, expression: "!has(object.spec.securityContext.runAsUser)"}
  reinvocationPolicy: Never
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: '[JSONPatch{op: "add", path: "/spec/securityContext/runAsUser", value: 1000680000}]'
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: assigned-uids}
spec: {policyName: assigned-uids}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: assigned-uids}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: trimtab-system}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  matchConditions:
    - {name: not-exempt, expression: "object.spec.serviceAccountName != 'trimtab-agent'"}
  validations:
    - expression: >-
        object.spec.securityContext.runAsUser == 1000680000 &&
        object.spec.containers.all(c, !has(c.securityContext.runAsUser))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: assigned-uids}
spec: {policyName: assigned-uids, validationActions: [Deny]}
