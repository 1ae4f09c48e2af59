# The base, with as many workers as the lag asks for. The cluster needs KEDA.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../base
  - scaling.yaml

# Otherwise each `kubectl apply` would scale the workers back.
patches:
  - target: {kind: Deployment, name: nbstream-worker}
    patch: '[{"op": "remove", "path": "/spec/replicas"}]'
