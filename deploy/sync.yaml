# Runs `kapplyx sync` in the namespace "shop", on the files of the ConfigMap "kapplyx-manifests".
# Before use: build an image with kapplyx[metrics] and name it below, and list your manifests' kinds in the Role.
# The image needs a numeric user other than root, such as `USER 65532`, and files that any user can read.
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
  # The kinds that are synced. Drop "delete" along with --prune.
  - apiGroups: [""]
    resources: [configmaps, services]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, update, delete]
  # The set's ConfigMap, which holds its lock. This stays even if no ConfigMap is synced.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, update]
  # The set's history. This covers every Secret of the namespace: to do without, pass --history 0.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, delete]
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
  replicas: 2  # they share the set's lock, so keep --set
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: kapplyx-sync}
  template:
    metadata:
      labels: {app: kapplyx-sync}
    spec:
      serviceAccountName: kapplyx-sync
      securityContext:
        runAsNonRoot: true  # no runAsUser: OpenShift refuses any but the one that it assigns
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sync
          image: registry.example.com/kapplyx:0.4.0
          command: [kapplyx]
          args: [sync, -f, /manifests, --set, shop, --prune, -o, json, --health-addr, ":8080"]
          ports:
            - {name: health, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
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
