# The keys of Keel's chart that this one refuses, and what to do instead.
auth: use ui.proxyHeader
aws: put AWS_REGION in extraEnv
basicauth: use ui.enabled and ui.existingSecret; webhooks take the token of existingSecret
containerSecurityContext: use securityContext
createNamespaceResource: use helm install --create-namespace
debug: use log.level
discord: put DISCORD_WEBHOOK_URL in a Secret named in extraEnvFrom
dockerRegistry: use registries.existingSecret
ecr: put eks.amazonaws.com/role-arn in serviceAccount.annotations, or the AWS_ variables in a Secret named in extraEnvFrom
gcloud: name your ManagedCertificate in ingress.annotations
gcr: put iam.gke.io/gcp-service-account in serviceAccount.annotations, and point a Pub/Sub push subscription at /v1/webhooks/pubsub
googleApplicationCredentials: mount the key with extraVolumes and extraVolumeMounts, and put GOOGLE_APPLICATION_CREDENTIALS in extraEnv
helmProvider: name the releases' namespaces in helm.namespaces
hipchat: remove it, since HipChat is not supported
ingress.ingressClassName: use ingress.className
insecureRegistry: use registries.insecure
keel: use labels and annotations on the workloads; this chart does not update itself
mail: put the MAIL_ variables in a Secret named in extraEnvFrom
mattermost: put MATTERMOST_ENDPOINT in a Secret named in extraEnvFrom
notificationLevel: use notifications.level
oauth2Proxy: put the proxy in extraContainers, and set ui.proxyHeader and ui.proxyPort
persistence: remove it, since Skeg keeps its state in the cluster
polling: use poll.enabled and poll.schedule, where five cron fields begin with the minute
rbac.clusterRole: use watchNamespaces, rbac.secrets and rbac.configMaps
rbac.enabled: use rbac.create
rbac.role: use watchNamespaces
rbac.serviceAccount: use serviceAccount
secret: use extraEnvFrom
service.enabled: remove it, since there is always a Service; if it was false, remove service.type too
service.externalIP: use service.externalIPs
service.externalPort: use service.port
serviceAnnotations: use service.annotations
shoutrrr: put SHOUTRRR_URLS in a Secret named in extraEnvFrom
slack: put SLACK_BOT_TOKEN and SLACK_CHANNELS in a Secret named in extraEnvFrom
startupProbe.enabled: remove it; startupProbe is a plain probe, and null turns it off
teams: put TEAMS_WEBHOOK_URL in a Secret named in extraEnvFrom
webhook: put WEBHOOK_ENDPOINT in a Secret named in extraEnvFrom; incoming calls are set by webhooks.auth and existingSecret
webhookRelay: put the relay in extraContainers, and have it send the webhook token
