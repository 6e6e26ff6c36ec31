# kubectl apply -k deploy/kubernetes; docs/operations.md says what to prepare.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [store.yaml, postgres.yaml, server.yaml, retrain.yaml]
images:
  - name: choicerank
    newName: registry.example.com/choicerank # where you pushed the image
    newTag: 0.1.0
  - name: choicerank-train # built with --build-arg EXTRAS=postgres,s3,train
    newName: registry.example.com/choicerank-train
    newTag: 0.1.0
