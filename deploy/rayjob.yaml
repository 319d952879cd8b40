# Reprocesses an archive on GPU workers, then removes its cluster. Fill in the values in <angle brackets>.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: mmsign-features
spec:
  entrypoint: mmsign features s3://<bucket>/archive s3://<bucket>/features --device cuda --address auto
  shutdownAfterJobFinishes: true
  backoffLimit: 2 # A second run does only what is missing.
  rayClusterSpec:
    rayVersion: 2.61.0
    enableInTreeAutoscaling: true
    authOptions: { mode: token }
    headGroupSpec:
      rayStartParams: { num-cpus: "0" }
      template:
        spec:
          containers:
            - name: ray
              image: <registry>/mmsign:0.2.0
              envFrom: [{ secretRef: { name: mmsign-s3 } }]
              resources: { limits: { cpu: "2", memory: 8Gi } }
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray
                image: <registry>/mmsign:0.2.0
                envFrom: [{ secretRef: { name: mmsign-s3 } }]
                resources: { limits: { cpu: "8", memory: 32Gi, nvidia.com/gpu: 1 } }
