# Runs `kapplyx sync` in the namespace "shop", on the files of the ConfigMap "kapplyx-manifests".
# Before use: build an image and name it below, and list the kinds of your manifests in the Role.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kapplyx-sync
  namespace: shop
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kapplyx-sync
  namespace: shop
rules:
  # The kinds that are synced. Drop "delete" along with --prune. The set's record is a ConfigMap.
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kapplyx-sync
  namespace: shop
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kapplyx-sync
subjects:
  - kind: ServiceAccount
    name: kapplyx-sync
    namespace: shop
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kapplyx-sync
  namespace: shop
spec:
  replicas: 1
  strategy:
    type: Recreate  # there is no leader election, so two must not run at once
  selector:
    matchLabels: {app: kapplyx-sync}
  template:
    metadata:
      labels: {app: kapplyx-sync}
    spec:
      serviceAccountName: kapplyx-sync
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sync
          image: registry.example.com/kapplyx:0.1.0
          command: [kapplyx]
          args: [sync, -f, /manifests, --set, shop, --prune, -o, json]
          resources:
            requests: {cpu: 20m, memory: 96Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: manifests, mountPath: /manifests, readOnly: true}
      volumes:
        - name: manifests
          configMap: {name: kapplyx-manifests}
