# The values from which deployment/skeg.yaml is rendered. deployment/placeholder-token.yaml explains them.
crd:
  install: false
webhooks:
  auth: none
# If both Secrets exist, the later one takes precedence.
extraEnvFrom:
  - {prefix: WEBHOOK_SECRET_, secretRef: {name: skeg-placeholder-token}}
  - {prefix: WEBHOOK_SECRET_, secretRef: {name: skeg-webhook, optional: true}}
extraEnv:
  # This keeps the container from starting until the cluster has put a token in the placeholder Secret.
  - name: PLACEHOLDER_TOKEN
    valueFrom:
      secretKeyRef: {name: skeg-placeholder-token, key: token}
  # An empty variable would turn authentication off. With the comma, Skeg refuses to start on an empty token.
  - name: SKEG_WEBHOOK_TOKEN
    value: $(WEBHOOK_SECRET_token),
