# One server for the event log. For a managed database, leave this file out and set the URL.
apiVersion: v1
kind: Service
metadata:
  name: choicerank-postgres
spec:
  clusterIP: None
  selector: {app: choicerank-postgres}
  ports: [{name: postgres, port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: choicerank-postgres
spec:
  serviceName: choicerank-postgres
  selector:
    matchLabels: {app: choicerank-postgres}
  template:
    metadata:
      labels: {app: choicerank-postgres}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999}
      containers:
        - name: postgres
          image: postgres:17
          # Five for each worker, of twice the most replicas: old pods drain while new ones start.
          args: [-c, max_connections=420]
          env:
            - {name: POSTGRES_USER, value: choicerank}
            - {name: PGDATA, value: /var/lib/postgresql/data/events}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: choicerank, key: postgres-password}
          ports: [{name: postgres, containerPort: 5432}]
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1, --username=choicerank]
          resources:
            requests: {cpu: 500m, memory: 2Gi}
          volumeMounts: [{name: data, mountPath: /var/lib/postgresql/data}]
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
