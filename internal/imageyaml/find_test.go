package imageyaml

import "testing"

func TestFindInManifests(t *testing.T) {
	runCases(t, []testCase{
		{
			name:    "container",
			files:   texts{"apps/web.yaml": deployment("web", web+":«1.0.0|1.1.0»")},
			query:   Query{Dir: "./apps/"},
			wantKey: "apps/web.yaml:spec.template.spec.containers[name=app].image",
		},
		{
			name: "one file",
			files: texts{
				"a.yaml": deployment("web", web+":«1.0.0|1.1.0»"),
				"b.yaml": deployment("web", web+":1.0.0"),
			},
			query: Query{Dir: "a.yaml"},
		},
		{
			name:    "another workload has the same image",
			files:   texts{"all.yml": deployment("web-worker", web+":1.0.0") + "---\n" + deployment("web", web+":«1.0.0|1.1.0»")},
			wantKey: "all.yml#2:spec.template.spec.containers[name=app].image",
		},
		{
			name:  "init container",
			files: texts{"a.yaml": deployment("web", web+":1.0.0") + "      initContainers: [{name: migrate, image: " + web + ":«1.0.0|1.1.0»}]\n"},
			query: Query{Container: "migrate"},
		},
		{
			name:  "image volume",
			files: texts{"a.yaml": deployment("web", web+":1.0.0") + "      volumes: [{name: data, image: {reference: " + web + ":«1.0.0|1.1.0»}}]\n"},
			query: Query{Container: "data"},
		},
		{
			name:  "CronJob in a List",
			files: texts{"a.yaml": deployment("web", web+":1.0.0") + "---\napiVersion: v1\nkind: List\nitems:\n- apiVersion: batch/v1\n  kind: CronJob\n  metadata: {name: web}\n" + "  spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: app, image: " + web + ":«1.0.0|1.1.0»}]}}}}}\n"},
			query: Query{Kind: "CronJob"},
		},
		{
			name: "namespace decides",
			files: texts{
				"a.yaml": deployment("web\n  namespace: staging", web+":1.0.0"),
				"b.yaml": deployment("web\n  namespace: prod", web+":«1.0.0|1.1.0»"),
			},
		},
		{
			name:  "the spelling stays",
			files: texts{"a.yaml": deployment("web", "nginx:«1.0.0|1.1.0»")},
			from:  "docker.io/library/nginx:1.0.0",
			to:    "docker.io/library/nginx:1.1.0",
		},
		{
			name:  "no tag is latest",
			files: texts{"a.yaml": deployment("web", "host:5000/web«|:latest@"+digestA+"»")},
			from:  "host:5000/web:latest",
			to:    "host:5000/web:latest@" + digestA,
		},
		{
			name:  "a version that was written before",
			files: texts{"a.yaml": deployment("web", web+":«1.0.5|1.1.0»")},
			from:  web + ":1.0.0 " + web + ":1.0.5",
		},
		{
			name: "a manifest outweighs other YAML",
			files: texts{
				"a.yaml":         deployment("web", web+":«1.0.0|1.1.0»"),
				"compose.yaml":   "services: {app: {image: " + web + ":1.0.0}}\n",
				".github/a.yaml": deployment("web", web+":1.0.0"),
			},
		},
		{
			name: "two copies",
			files: texts{
				"a/web.yaml": deployment("web", web+":1.0.0"),
				"b/web.yaml": deployment("web", web+":1.0.0"),
			},
			wantErr: "AmbiguousError…one of a/web.yaml:spec.…, b/web.yaml:spec.",
		},
		{
			name: "two copies at the running and the wanted version",
			files: texts{
				"a/web.yaml": deployment("web", web+":1.0.0"),
				"b/web.yaml": deployment("web", web+":1.1.0"),
			},
			from:    web + ":1.0.0 " + web + ":1.1.0",
			wantErr: "AmbiguousError",
		},
		{
			name:    "only another workload",
			files:   texts{"a.yaml": deployment("web-worker", web+":1.0.0")},
			wantErr: "AmbiguousError…another workload",
		},
		{
			name: "a person changed the version",
			files: texts{
				"a.yaml":      deployment("web", web+":2.0.0"),
				"b.yaml":      deployment("worker", web+":1.0.0"),
				"values.yaml": values("1.0.0"),
			},
			wantErr: "NotFoundError…a.yaml:spec.…holds " + web + ":2.0.0",
		},
		{
			name:    "another repository",
			files:   texts{"a.yaml": deployment("web", "example.com/shop/web-admin:1.0.0")},
			wantErr: "NotFoundError",
		},
		{
			name:    "a template is mentioned",
			files:   texts{"templates/a.yaml": "{{- if .Values.on }}\n" + deployment("web", web+":1.0.0")},
			wantErr: "NotFoundError…skipped: read \"templates/a.yaml\"",
		},
		{
			name:    "a variable for the registry",
			files:   texts{"a.yaml": deployment("web", "${REGISTRY}/web:1.0.0")},
			wantErr: "AmbiguousError…no file names its repository",
		},
		{
			name:    "missing directory",
			files:   texts{"a.yaml": deployment("web", web+":1.0.0")},
			query:   Query{Dir: "apps"},
			wantErr: "list \"apps\"…does not exist",
		},
		{
			name:    "outside the repository",
			files:   texts{"a.yaml": deployment("web", web+":1.0.0")},
			query:   Query{Dir: ".."},
			wantErr: "does not exist",
		},
		{
			name:    "SOPS",
			files:   texts{"a.yaml": deployment("web", web+":1.0.0") + "---\nsops: {mac: \"ENC[x]\"}\n"},
			wantErr: "encrypted with SOPS",
		},
	})
}

func TestFindByKey(t *testing.T) {
	runCases(t, []testCase{
		{
			name: "settles two copies",
			files: texts{
				"a/web.yaml": deployment("web", web+":1.0.0"),
				"b/web.yaml": deployment("web", web+":«1.0.0|1.1.0»"),
			},
			key: "b/web.yaml:spec.template.spec.containers[0]",
		},
		{
			name:    "relative to the directory",
			files:   texts{"apps/values.yaml": values("«1.0.0|1.1.0»")},
			query:   Query{Dir: "apps"},
			key:     "values.yaml:image",
			wantKey: "apps/values.yaml:image.tag",
		},
		{
			name:  "the workload picks the document",
			files: texts{"a.yaml": deployment("worker", web+":1.0.0") + "---\n" + deployment("web", web+":«1.0.0|1.1.0»")},
			key:   "a.yaml:spec.template.spec.containers[0].image",
		},
		{
			name: "the overlay picks the document after one that it does not know",
			files: texts{
				"base/a.yaml": "spec: {template: {spec: {containers: [{name: app, image: \"{{ .image }}\"}]}}}\n---\n" +
					deployment("web", web+":«1.0.0|1.1.0»") + "---\n" + deployment("worker", web+":1.0.0"),
				"base/kustomization.yaml": "resources: [a.yaml]\n",
				"prod/kustomization.yaml": "resources: [../base]\nnamePrefix: eu-\n",
			},
			query: Query{Dir: "prod", Name: "eu-web"},
			key:   "base/a.yaml:spec.template.spec.containers[0].image",
		},
		{
			name:  "the document overrules the name",
			files: texts{"a.yaml": deployment("worker", web+":«1.0.0|1.1.0»") + "---\n" + deployment("web", web+":1.0.0")},
			key:   "a.yaml#1:spec.template.spec.containers[0].image",
		},
		{
			name:    "several documents",
			files:   texts{"a.yaml": "version: 1.0.0\n---\nversion: 1.0.0\n"},
			key:     "a.yaml:version",
			wantErr: "AmbiguousError…a.yaml#1:version, a.yaml#2:version",
		},
		{
			name:  "any tag",
			files: texts{"a.yaml": "apiVersion: v1\nkind: ConfigMap\ndata: {web.version: «1.0.0|1.1.0»}\n"},
			key:   "a.yaml:data.\"web.version\"",
		},
		{
			name:  "any whole image",
			files: texts{"a.yaml": "env: [{name: RUNNER, value: " + web + ":«1.0.0|1.1.0»}]\n"},
			key:   "a.yaml:env[name=RUNNER]",
		},
		{
			name:  "any digest",
			files: texts{"a.yaml": "pin: «" + digestA + "|" + digestB + "»\n"},
			key:   "a.yaml:pin",
			from:  web + "@" + digestA,
			to:    web + "@" + digestB,
		},
		{
			name:  "the template adds the registry",
			files: texts{"a.yaml": "image: {repository: shop/web, tag: «1.0.0|1.1.0»}\n"},
			key:   "a.yaml:image.tag",
		},
		{
			name:    "another repository",
			files:   texts{"a.yaml": "image: {repository: redis, tag: 1.0.0}\n"},
			key:     "a.yaml:image.tag",
			wantErr: "NotFoundError",
		},
		{
			name:    "another version",
			files:   texts{"a.yaml": values("2.0.0")},
			key:     "a.yaml:image.tag",
			wantErr: "NotFoundError…holds " + web + ":2.0.0",
		},
		{
			name:    "missing path",
			files:   texts{"a.yaml": values("1.0.0")},
			key:     "a.yaml:web.tag",
			wantErr: "NotFoundError…a.yaml:web.tag",
		},
		{
			name:    "missing file",
			files:   texts{"a.yaml": values("1.0.0")},
			key:     "b.yaml:image.tag",
			wantErr: "does not exist",
		},
	})
}
