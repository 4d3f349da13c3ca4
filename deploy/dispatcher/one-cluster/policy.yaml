# In a namespace with a queue, a Job starts suspended, and only the dispatcher resumes it.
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
  variables:
    - name: isNew
      expression: request.operation == 'CREATE'
  validations:
    - expression: >-
        !variables.isNew || object.spec.suspend &&
        object.spec.?managedBy.orValue('kubernetes.io/job-controller') == 'kubernetes.io/job-controller'
      reason: Forbidden
      message: >-
        Jobs of this namespace go through Billet. Create it with `spec.suspend: true`, and with no
        `spec.managedBy`.
    - expression: variables.isNew || object.spec.suspend || !oldObject.spec.suspend
      reason: Forbidden
      message: >-
        Billet resumes this Job when it has a place. If it has the annotation billet/hold, remove
        that.
    - expression: >-
        variables.isNew || object.spec.suspend ||
        object.spec.parallelism <= oldObject.spec.parallelism &&
        object.spec.?completions.orValue(0) <= oldObject.spec.?completions.orValue(0)
      reason: Forbidden
      message: A Job cannot grow while it runs. Suspend it first.
    # Its manifest says `suspend: true`, which nobody means when they apply it a second time.
    - expression: >-
        variables.isNew || !object.spec.suspend || oldObject.spec.suspend ||
        request.?options.?fieldManager.orValue('') != 'kubectl-client-side-apply'
      reason: Forbidden
      message: >-
        Billet has started this Job, and applying `suspend: true` again would stop it. If you mean to
        stop it, give it the annotation billet/hold=true.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: billet-jobs
spec:
  policyName: billet-jobs
  validationActions: [Deny]
