# The exporter as a native sidecar, which needs Kubernetes 1.29 or later. Replace both images with your own.
# It passes Pod Security `restricted`. For a server that must run as root, see docs/deployment.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fastdeploy
spec:
  selector:
    matchLabels: {app: fastdeploy}
  template:
    metadata:
      labels: {app: fastdeploy}
    spec:
      # One user for all containers, whatever their images say, so that the exporter may take leases on the shards.
      securityContext:
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      # Lets the exporter see that the server is loading, which port it has, and that an engine is stopped or gone.
      shareProcessNamespace: true
      volumes:
        - name: metrics
          emptyDir: {medium: Memory, sizeLimit: 256Mi}
        - name: state
          emptyDir: {sizeLimit: 256Mi}
        - name: home
          emptyDir: {}
        - name: config
          configMap: {name: multiproc-exporter}
      # FastDeploy needs its root to exist, and makes each rank's directory beside it. So the root is a folder in
      # the volume, and belongs to the server's user.
      initContainers:
        - name: make-root
          image: your-fastdeploy-image
          command: [mkdir, -p, /metrics/server]
          volumeMounts:
            - {name: metrics, mountPath: /metrics}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        - name: exporter
          image: multiproc-exporter
          # This makes it a sidecar: it starts before the server, and stops after it.
          restartPolicy: Always
          args: [serve, /metrics/server, "--web.listen-address=:10190", --config.file=/config/config.yaml]
          ports:
            - {name: metrics, containerPort: 10190}
          volumeMounts:
            - {name: metrics, mountPath: /metrics, readOnly: true}
            - {name: config, mountPath: /config, readOnly: true}
            - {name: state, mountPath: /var/lib/state}
          # These two ask about the exporter alone. The server does not start until the first has passed.
          startupProbe:
            httpGet: {path: /-/healthy, port: metrics}
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /-/healthy, port: metrics}
          resources:
            requests: {cpu: 20m, memory: 32Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: server
          image: your-fastdeploy-image
          # An image that was made for root has no place for this user's logs and caches, and no name for it.
          workingDir: /home/server
          env:
            - {name: HOME, value: /home/server}
            - {name: USER, value: server}
            - {name: PROMETHEUS_MULTIPROC_DIR, value: /metrics/server}
          volumeMounts:
            - {name: metrics, mountPath: /metrics}
            - {name: home, mountPath: /home/server}
          # The exporter can look into the server only if it has every capability that the server has.
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          # All three ask the exporter. This one allows 30 minutes for the model to load.
          startupProbe:
            httpGet: {path: /health/ready, port: 10190}
            periodSeconds: 10
            failureThreshold: 180
          # The pod gets no traffic while a rank cannot serve, or while the exporter is away.
          readinessProbe:
            httpGet: {path: /health/ready, port: 10190}
            periodSeconds: 5
          # It fails for a stall or a death, and not for a pause. Only a 503 counts, so a fault in the exporter restarts nothing.
          livenessProbe:
            exec:
              command:
                - sh
                - -c
                - test "$(curl -s -m 5 --noproxy '*' -o /dev/null -w '%{http_code}' http://127.0.0.1:10190/health/live)" != 503
            periodSeconds: 10
            timeoutSeconds: 8
            failureThreshold: 3
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: fastdeploy
spec:
  selector:
    matchLabels: {app: fastdeploy}
  # The exporter's own metrics are scraped apart, so that findings arrive even when the root is missing.
  podMetricsEndpoints:
    - port: metrics
      path: /metrics/ranks
      relabelings:
        - {targetLabel: job, replacement: multiproc}
    - port: metrics
      path: /-/metrics
      relabelings:
        - {targetLabel: job, replacement: multiproc-exporter}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: multiproc-exporter
data:
  config.yaml: |
    layout:
      # Until a rank has this many engines it is starting, even before it has written anything.
      engines: 1
      # With several ranks, give their number, or the first to load ends the start-up probe.
      # ranks: 8
