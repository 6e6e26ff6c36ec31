# Where the releases are. The bucket's keys go in the secret `choicerank-store`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: choicerank-store
data:
  CHOICERANK_STORE: s3://your-bucket/choicerank
  XDG_CACHE_HOME: /tmp/cache # each pod's own copy of the store, and its compiled code
