# Weekly training on the event log. The ConfigMap `choicerank-spec` holds the task's spec.toml.
# A spec with a data.path needs that file mounted too.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: choicerank-retrain
spec:
  schedule: "0 3 * * 1"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: retrain
              image: choicerank-train
              args: [retrain, /spec/spec.toml, --promote, --json]
              envFrom:
                - configMapRef: {name: choicerank-store}
                - secretRef: {name: choicerank-store, optional: true} # or give the pod a role
              env:
                - name: CHOICERANK_EVENTS
                  value: postgresql://choicerank@choicerank-postgres/choicerank
                - name: PGPASSWORD
                  valueFrom:
                    secretKeyRef: {name: choicerank, key: postgres-password}
              resources:
                requests: {cpu: "2", memory: 6Gi}
                limits: {memory: 8Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: spec, mountPath: /spec, readOnly: true}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: spec, configMap: {name: choicerank-spec}}
            - {name: tmp, emptyDir: {}}
