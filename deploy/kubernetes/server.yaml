apiVersion: apps/v1
kind: Deployment
metadata:
  name: choicerank
spec:
  selector:
    matchLabels: {app: choicerank}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: {app: choicerank}
    spec:
      automountServiceAccountToken: false
      # Or the Service below would set CHOICERANK_PORT to a URL.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45 # past the drain's delay and timeout together
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: choicerank
          image: choicerank
          envFrom:
            - configMapRef: {name: choicerank-store}
            - secretRef: {name: choicerank-store, optional: true} # or give the pod a role
          env:
            - {name: CHOICERANK_WORKERS, value: "1"} # one for each core requested below
            - {name: CHOICERANK_DRAIN_DELAY, value: "10"} # until no proxy sends to this pod
            - name: CHOICERANK_EVENTS
              value: postgresql://choicerank@choicerank-postgres/choicerank
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: choicerank, key: postgres-password}
            - name: CHOICERANK_SECRET
              valueFrom:
                secretKeyRef: {name: choicerank, key: secret}
            - name: CHOICERANK_API_KEY
              valueFrom:
                secretKeyRef: {name: choicerank, key: api-key}
          ports: [{name: http, containerPort: 8000}]
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: # a CPU limit would throttle requests midway
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
      volumes: [{name: tmp, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata:
  name: choicerank
spec:
  selector: {app: choicerank}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: choicerank
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: choicerank}
  minReplicas: 2
  maxReplicas: 40 # raise max_connections in postgres.yaml with it
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: choicerank
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: choicerank}
