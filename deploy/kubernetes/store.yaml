# The releases. Replicas only read them; whoever trains and promotes mounts this claim to write.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: choicerank-store
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 5Gi}
