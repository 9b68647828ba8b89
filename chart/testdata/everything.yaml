# Turns on all that can be on at once.
image: {repository: "registry.example.com:5000/skeg", tag: 20260101}
watchNamespaces: [shop, "123"]
labelSelector: "team in (a, b)"
dryRun: true
maxConcurrentRollouts: 3
recordRetention: 90d
failureLogLines: 20
poll: {enabled: false, schedule: "*/5 * * * *"}
log: {level: debug, format: json}
registries:
  mirrors: {docker.io: mirror.example.com}
  aliases: {push.example.com: pull.example.com}
  plainHTTP: [a.example.com, b.example.com]
  insecure: true
  existingSecret: pull
notifications: {level: warn, clusterName: "prod: eu"}
webhooks: {auth: log-only}
existingSecret: token
ui: {enabled: true, actions: true, url: "https://skeg.example.com", existingSecret: page}
admissionPolicy: {enabled: true}
service: {name: keel, port: 80}
ingress: {enabled: true, className: nginx, hosts: [a.example.com, {host: b.example.com}]}
httpRoute: {enabled: true, parentRefs: [{name: gateway}]}
networkPolicy: {enabled: true, uiFrom: [{podSelector: {}}], egress: [{}]}
serviceMonitor: {enabled: true}
prometheusRule: {enabled: true}
grafanaDashboard: {enabled: true}
podDisruptionBudget: {minAvailable: 50%}
podLabels: {team: platform}
podAnnotations: {example.com/note: "1"}
tolerations: [{operator: Exists}]
extraArgs: [--cloud-identity=false]
extraEnvFrom: [{secretRef: {name: notices}}]
extraVolumes: [{name: ca, configMap: {name: ca}}]
extraVolumeMounts: [{name: ca, mountPath: /ca}]
