# In a namespace with a queue, a Job is either for the dispatcher, or a copy that it made.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: billet-jobs
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs]
        operations: [CREATE, UPDATE]
    namespaceSelector:
      matchExpressions:
        - {key: billet/queue, operator: Exists}
  matchConditions:
    - name: not-the-dispatcher
      # It gives this name under any login. That counts only with a right to all namespaces' Jobs.
      expression: >-
        request.?options.?fieldManager.orValue('') != 'billet-dispatcher' ||
        !authorizer.group('batch').resource('jobs').check('patch').allowed()
  validations:
    - expression: >-
        request.operation != 'CREATE' || object.spec.?managedBy.orValue('') == 'billet.dev/dispatcher'
      reason: Forbidden
      message: >-
        Jobs of this namespace go through Billet. Create it on the hub, with
        `spec.managedBy: billet.dev/dispatcher`.
    - expression: >-
        request.operation != 'UPDATE' || !oldObject.metadata.?labels[?'billet/hub'].hasValue() ||
        oldObject.spec.?managedBy.orValue('') == 'billet.dev/dispatcher' ||
        object.spec == oldObject.spec && object.metadata.?labels == oldObject.metadata.?labels
      reason: Forbidden
      message: This Job is a copy that Billet's dispatcher looks after. Change the Job on the hub.
    - expression: >-
        request.operation != 'UPDATE' || object.spec.?managedBy.orValue('') == 'billet.dev/dispatcher' ||
        object.spec.parallelism <= oldObject.spec.parallelism &&
        (object.spec.suspend || !oldObject.spec.suspend)
      reason: Forbidden
      message: This Job did not go through Billet, so it can neither grow nor resume. Create it again.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: billet-jobs
spec:
  policyName: billet-jobs
  validationActions: [Deny]
---
# RBAC cannot choose namespaces by label. This keeps the dispatcher's Jobs out of all others.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: billet-dispatcher-namespaces
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs]
        operations: [CREATE]
    namespaceSelector:
      matchExpressions:
        - {key: billet/queue, operator: DoesNotExist}
  matchConditions:
    - name: the-dispatcher
      expression: >-
        request.userInfo.username == 'system:serviceaccount:billet-dispatcher:billet-dispatcher' ||
        request.?options.?fieldManager.orValue('') == 'billet-dispatcher'
  validations:
    - expression: "false"
      reason: Forbidden
      message: This namespace has no label billet/queue here. Ask an administrator to add it.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: billet-dispatcher-namespaces
spec:
  policyName: billet-dispatcher-namespaces
  validationActions: [Deny]
