# Follows the apiserver's log on each control-plane node. Set the image and the endpoint first:
# see docs/delivery.md. The namespace must allow hostPath volumes, as kube-system does.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kapi2otel
  namespace: kube-system
  labels: &labels
    app.kubernetes.io/name: kapi2otel
spec:
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              # Its value is empty under kubeadm, and "true" under RKE2.
              - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      tolerations: [{operator: Exists}]
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: kapi2otel
          image: kapi2otel:0.3.0
          args:
            - send
            - --follow
            - --state=/state/state.json
            # kapi2otel expands the pattern, again and again: a changed static pod gets a new folder.
            - /var/log/pods/kube-system_kube-apiserver-*/kube-apiserver
            - --resource-attribute=k8s.node.name=$(NODE_NAME)
          env:
            - name: OTEL_EXPORTER_OTLP_ENDPOINT
              value: http://otel-collector.observability:4318
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          resources:
            requests: {cpu: 10m, memory: 96Mi}
            limits: {cpu: 500m, memory: 256Mi}
          securityContext:
            # Only root may read the kubelet's logs. As their owner it needs no capability.
            runAsUser: 0
            runAsGroup: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: logs, mountPath: /var/log/pods, readOnly: true}
            - {name: state, mountPath: /state}
      volumes:
        - name: logs
          hostPath: {path: /var/log/pods, type: Directory}
        - name: state
          hostPath: {path: /var/lib/kapi2otel, type: DirectoryOrCreate}
