# The exporter as a sidecar. Replace both images with your own.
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
      # One user for both containers, so that the exporter may take leases on the shards.
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000, runAsNonRoot: true}
      # Lets the exporter see that an engine has died while a forked child still holds its files.
      shareProcessNamespace: true
      volumes:
        - name: metrics
          emptyDir: {medium: Memory, sizeLimit: 256Mi}
      # FastDeploy needs its root to exist, and makes each rank's directory beside it. So the root is a folder in
      # the volume, and belongs to the server's user.
      initContainers:
        - name: make-root
          image: your-fastdeploy-image
          command: [mkdir, -p, /metrics/server]
          volumeMounts:
            - {name: metrics, mountPath: /metrics}
      containers:
        - name: server
          image: your-fastdeploy-image
          env:
            - {name: PROMETHEUS_MULTIPROC_DIR, value: /metrics/server}
          volumeMounts:
            - {name: metrics, mountPath: /metrics}
        - name: exporter
          image: multiproc-exporter
          args: [serve, /metrics/server, "--web.listen-address=:10190"]
          ports:
            - {name: metrics, containerPort: 10190}
          volumeMounts:
            - {name: metrics, mountPath: /metrics, readOnly: true}
          livenessProbe:
            httpGet: {path: /-/healthy, port: metrics}
          readinessProbe:
            httpGet: {path: /-/ready, port: metrics}
          resources:
            requests: {cpu: 20m, memory: 32Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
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
