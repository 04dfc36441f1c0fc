apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - worker.yaml
  - review.yaml
  # Needs KEDA; without it, leave this out and scale the workers by hand.
  - scaling.yaml

images:
  # Set newName to where you pushed the image.
  - name: oddear
    newTag: panns

configMapGenerator:
  - name: oddear
    literals:
      - ODDEAR_BROKERS=kafka:9092
      - ODDEAR_PARTITIONS=12
