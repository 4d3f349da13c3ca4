# In a namespace with a queue, only the pods of a Job may ask for a governed resource.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: billet-pods
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE, UPDATE]
    namespaceSelector:
      matchExpressions:
        - {key: billet/queue, operator: Exists}
  variables:
    # List here what your queues have quotas for. Each entry is the start of a resource's name.
    - name: governed
      expression: "['nvidia.com/', 'amd.com/gpu', 'gpu.intel.com/', 'habana.ai/', 'google.com/tpu', 'aws.amazon.com/neuron']"
    - name: sized
      expression: >-
        object.spec.containers.map(c, c.?resources.orValue({})) +
        object.spec.?initContainers.orValue([]).map(c, c.?resources.orValue({})) +
        [object.spec.?resources.orValue({})]
    # The API server has already turned each limit that had no request into one.
    - name: asks
      expression: >-
        variables.sized.exists(size, size.?requests.orValue({}).exists(resource,
          variables.governed.exists(start, resource.startsWith(start))))
    - name: isOfAJob
      expression: >-
        request.userInfo.username in
          ['system:serviceaccount:kube-system:job-controller', 'system:kube-controller-manager'] &&
        object.metadata.?ownerReferences.orValue([]).exists(owner,
          owner.apiVersion == 'batch/v1' && owner.kind == 'Job')
  validations:
    - expression: request.operation != 'CREATE' || !variables.asks || variables.isOfAJob
      reason: Forbidden
      message: This pod asks for a resource that Billet gives out. Run it as a Job, through Billet.
    # Without one of these it would go on running, while its Job made another.
    - expression: >-
        request.operation != 'UPDATE' || !variables.asks ||
        ['batch.kubernetes.io/controller-uid', 'billet/hub', 'billet/job-uid'].all(key,
          object.metadata.?labels[?key].orValue('') == oldObject.metadata.?labels[?key].orValue('')) &&
        ['billet/id', 'billet/workload'].all(key,
          object.metadata.?annotations[?key].orValue('') == oldObject.metadata.?annotations[?key].orValue(''))
      reason: Forbidden
      message: This pod counts against its Job's queue, and cannot be taken out of its Job.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: billet-pods
spec:
  policyName: billet-pods
  validationActions: [Deny]
---
# A Role can let someone edit their own namespace, so the queue needs a right to all of them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: billet-queue-label
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces, namespaces/status, namespaces/finalize]
        operations: [CREATE, UPDATE]
  variables:
    - name: before
      expression: "oldObject == null ? '' : oldObject.metadata.?labels[?'billet/queue'].orValue('')"
  validations:
    - expression: >-
        object.metadata.?labels[?'billet/queue'].orValue('') == variables.before ||
        authorizer.group('').resource('namespaces').check('update').allowed()
      reason: Forbidden
      message: Only an administrator may set, change or remove the label billet/queue.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: billet-queue-label
spec:
  policyName: billet-queue-label
  validationActions: [Deny]
---
# A Job cannot name another queue, and its owner cannot change what the dispatcher has noted on it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: billet-job-marks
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
    - name: queue
      expression: namespaceObject.metadata.labels['billet/queue']
    - name: marks
      expression: "['billet/id', 'billet/member', 'billet/run', 'billet/stopping', 'billet/pinned', 'billet/workload']"
  validations:
    - expression: >-
        request.operation != 'CREATE' ||
        object.metadata.?labels[?'billet/queue'].orValue(variables.queue) == variables.queue &&
        object.metadata.?annotations[?'billet/queue'].orValue(variables.queue) == variables.queue
      reason: Forbidden
      messageExpression: >-
        'Jobs of this namespace go in the queue ' + variables.queue + '. Remove billet/queue from the Job.'
    - expression: >-
        request.operation != 'UPDATE' || variables.marks.all(key,
          object.metadata.?annotations[?key].orValue('') == oldObject.metadata.?annotations[?key].orValue(''))
      reason: Forbidden
      message: Only Billet's dispatcher may change its annotations. Leave them as they are.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: billet-job-marks
spec:
  policyName: billet-job-marks
  validationActions: [Deny]
---
# RBAC cannot choose pods by label.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: billet-dispatcher-pods
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [DELETE]
  matchConditions:
    - name: the-dispatcher
      expression: request.userInfo.username == 'system:serviceaccount:billet-dispatcher:billet-dispatcher'
  validations:
    - expression: oldObject.metadata.?labels[?'billet/hub'].hasValue()
      reason: Forbidden
      message: Billet's dispatcher may delete only the pods of its own Jobs.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: billet-dispatcher-pods
spec:
  policyName: billet-dispatcher-pods
  validationActions: [Deny]
