# Sends an archive that has one directory for each node, holding that node's logs and audit logs.
# Set the image, the endpoint, the two claims and the number of directories: see docs/delivery.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: kapi2otel
  labels:
    app.kubernetes.io/name: kapi2otel
spec:
  completionMode: Indexed
  completions: 3  # the number of directories
  parallelism: 3
  backoffLimitPerIndex: 6
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      # 2 is wrong usage, and 3 is a run that finished with damaged input or rejected items.
      - action: FailIndex
        onExitCodes: {containerName: kapi2otel, operator: In, values: [2, 3]}
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: kapi2otel
          image: kapi2otel:0.3.0
          command: [/bin/sh, -c]
          args:
            - |
              found=0
              for folder in /archive/*/; do
                name=`basename "$folder"`
                [ "$name" = lost+found ] || [ ! -d "$folder" ] && continue
                [ "$found" = "$JOB_COMPLETION_INDEX" ] && node=$name
                found=`expr "$found" + 1`
              done
              if [ "$found" != "$DIRECTORIES" ]; then
                echo "The archive has $found directories; set completions and DIRECTORIES so." >&2
                exit 2
              fi
              /opt/kapi2otel/bin/kapi2otel send "/archive/$node" --state "/state/$node.json" \
                --resource-attribute "service.instance.id=$node" --summary "/state/$node.summary" &
              sender=$!
              trap 'kill "$sender"; wait "$sender"; exit 1' TERM
              wait "$sender"
              code=$?
              # The server failed on a batch. The position was held back, so a retry sends it.
              [ "$code" = 3 ] && grep -q '"unacknowledged": [1-9]' "/state/$node.summary" && exit 1
              exit "$code"
          env:
            - {name: DIRECTORIES, value: "3"}  # the same as completions
            - name: OTEL_EXPORTER_OTLP_ENDPOINT
              value: http://otel-collector.observability:4318
          resources:
            requests: {cpu: "1", memory: 192Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: archive, mountPath: /archive, readOnly: true}
            - {name: state, mountPath: /state}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: archive
          persistentVolumeClaim: {claimName: apiserver-logs, readOnly: true}
        - name: state  # ReadWriteMany, since a retried index may run on another node
          persistentVolumeClaim: {claimName: kapi2otel-state}
        - name: scratch
          emptyDir: {}
