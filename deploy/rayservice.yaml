# The service. Put an ingress with TLS before mmsign-serve-svc, and fill in the values in <angle brackets>.
# The secret mmsign-store holds MMSIGN_DATABASE_URL, of PostgreSQL.
# The claim mmsign-home is ReadWriteMany, for the keys folder.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: mmsign
spec:
  serveConfigV2: |
    http_options: { host: 0.0.0.0, port: 8000, request_timeout_s: 600 }
    logging_config: { enable_access_log: false, log_level: WARNING }
    applications:
      - name: mmsign
        import_path: mmsign.serving.deployment:application
        args: { replicas: 2, max_replicas: 32 }
  rayClusterConfig:
    rayVersion: 2.61.0
    enableInTreeAutoscaling: true
    authOptions: { mode: token }
    headGroupSpec:
      rayStartParams: { num-cpus: "0" }
      template:
        metadata: { labels: { app: mmsign } }
        spec:
          containers:
            - name: ray
              image: <registry>/mmsign:0.2.0
              resources: { limits: { cpu: "2", memory: 8Gi } }
    workerGroupSpecs:
      - groupName: serving
        replicas: 2
        minReplicas: 2
        maxReplicas: 8
        rayStartParams: {}
        template:
          metadata: { labels: { app: mmsign } }
          spec:
            # The image runs as user 1000. Most shared volumes ignore fsGroup, so the folder is handed over here.
            initContainers:
              - name: own-home
                image: <registry>/mmsign:0.2.0
                command: [chown, "1000:100", /state]
                securityContext: { runAsUser: 0 }
                volumeMounts: [{ name: home, mountPath: /state }]
            containers:
              - name: ray
                image: <registry>/mmsign:0.2.0
                env: [{ name: MMSIGN_HOME, value: /state }]
                envFrom: [{ secretRef: { name: mmsign-store } }]
                volumeMounts: [{ name: home, mountPath: /state }]
                resources: { limits: { cpu: "4", memory: 8Gi } }
            volumes:
              - name: home
                persistentVolumeClaim: { claimName: mmsign-home }
---
# Only the service's port is open to other pods. KubeRay's operator also needs the dashboard's.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mmsign
spec:
  podSelector: { matchLabels: { app: mmsign } }
  ingress:
    - from: [{ podSelector: { matchLabels: { app: mmsign } } }]
    - ports: [{ port: 8000 }]
    - from: [{ namespaceSelector: {}, podSelector: { matchLabels: { app.kubernetes.io/component: kuberay-operator } } }]
      ports: [{ port: 8265 }]
