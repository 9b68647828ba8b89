package imageyaml

import "testing"

// helmCases all render the directory chart with the query's values files.
func helmCases() []testCase {
	base := texts{
		"chart/Chart.yaml":  chart,
		"chart/values.yaml": values("1.0.0"),
	}
	return []testCase{
		{
			name:    "repository and tag",
			files:   base.with(texts{"chart/values.yaml": values("«1.0.0|1.1.0»")}),
			query:   Query{Dir: "chart"},
			wantKey: "chart/values.yaml:image.tag",
		},
		{
			name:  "registry",
			files: base.with(texts{"chart/values.yaml": "image: {registry: example.com, repository: shop/web, tag: «1.0.0|1.1.0»}\n"}),
			query: Query{Dir: "chart"},
		},
		{
			name:  "global registry",
			files: base.with(texts{"chart/values.yaml": "global: {imageRegistry: example.com}\nimage: {registry: docker.io, repository: shop/web, tag: «1.0.0|1.1.0»}\n"}),
			query: Query{Dir: "chart"},
		},
		{
			name:  "number",
			files: base.with(texts{"chart/values.yaml": values("«1.0.0|\"1.10\"»")}),
			query: Query{Dir: "chart"},
			to:    web + ":1.10",
		},
		{
			name:  "pin with an empty digest key",
			files: base.with(texts{"chart/values.yaml": values("1.0.0«|@" + digestA + "»\n  digest: \"\"")}),
			query: Query{Dir: "chart"},
			to:    web + ":1.0.0@" + digestA,
		},
		{
			name:  "digest key",
			files: base.with(texts{"chart/values.yaml": values("«1.0.0|1.1.0»\n  digest: «" + digestA + "|" + digestB + "»")}),
			query: Query{Dir: "chart"},
			from:  web + ":1.0.0@" + digestA,
			to:    web + ":1.1.0@" + digestB,
		},
		{
			name:  "digest key is emptied",
			files: base.with(texts{"chart/values.yaml": values("«1.0.0|1.1.0»\n  digest: «" + digestA + "|\"\"»")}),
			query: Query{Dir: "chart"},
			from:  web + ":1.0.0@" + digestA,
		},
		{
			name:  "empty tag",
			files: base.with(texts{"chart/values.yaml": values("\"«|1.1.0»\"")}),
			query: Query{Dir: "chart", EmptyTag: true},
		},
		{
			name:  "null tag",
			files: base.with(texts{"chart/values.yaml": values("«~|1.1.0»")}),
			query: Query{Dir: "chart", EmptyTag: true},
		},
		{
			name: "the last file that sets the tag",
			files: base.with(texts{
				"envs/all.yaml":         "image: {tag: 1.0.0}\n",
				"envs/prod.yaml":        "image: {tag: «1.0.0|1.1.0»}\n",
				"envs/eu.yaml":          "replicas: 2\n",
				"chart/values-dev.yaml": "image: {tag: 1.0.0}\n",
			}),
			query: Query{Dir: "chart", ValueFiles: []string{"envs/all.yaml", "envs/prod.yaml", "envs/eu.yaml"}},
		},
		{
			name: "an overlay changes the repository",
			files: base.with(texts{
				"chart/values.yaml": "image: {repository: web, tag: «1.0.0|1.1.0»}\n",
				"prod.yaml":         "image: {repository: " + web + "}\n",
			}),
			query: Query{Dir: "chart", ValueFiles: []string{"prod.yaml"}},
		},
		{
			name: "the digest is in a lower file",
			files: base.with(texts{
				"chart/values.yaml": values("0.1.0\n  digest: «" + digestA + "|" + digestB + "»"),
				"prod.yaml":         "image: {tag: «1.0.0|1.1.0»}\n",
			}),
			query: Query{Dir: "chart", ValueFiles: []string{"prod.yaml"}},
			from:  web + ":1.0.0@" + digestA,
			to:    web + ":1.1.0@" + digestB,
		},
	}
}

func TestFindInCharts(t *testing.T) { runCases(t, helmCases()) }

func TestFindInValues(t *testing.T) {
	base := texts{
		"chart/Chart.yaml":  chart,
		"chart/values.yaml": values("1.0.0"),
	}
	runCases(t, []testCase{
		{
			name:  "whole image",
			files: texts{"values.yaml": "image: " + web + ":«1.0.0|1.1.0»\nenv: {RUNNER: " + web + ":1.0.0}\n"},
		},
		{
			name:    "another image has no tag of its own",
			files:   texts{"values.yaml": values("1.0.0") + "worker: {repository: " + web + "-worker}\n"},
			wantErr: "AmbiguousError…-worker has no tag of its own",
		},
		{
			name:  "image and imageTag",
			files: texts{"values.yaml": "image: " + web + "\nimageTag: «1.0.0|1.1.0»\n"},
		},
		{
			name:  "name and tag",
			files: texts{"values.yaml": "image: {name: " + web + ", tag: «1.0.0|1.1.0»}\n"},
		},
		{
			name:  "the component is in the name",
			files: texts{"values.yaml": "web:\n" + indent(values("1.0.0"), 2) + "worker:\n" + indent(values("«1.0.0|1.1.0»"), 2)},
			query: Query{Name: "shop-worker"},
		},
		{
			name:  "the component is the container",
			files: texts{"values.yaml": "image: " + web + ":1.0.0\nmigrateImage: " + web + ":«1.0.0|1.1.0»\n"},
			query: Query{Container: "migrate"},
		},
		{
			name:    "two components",
			files:   texts{"values.yaml": values("1.0.0") + "worker:\n" + indent(values("1.0.0"), 2)},
			wantErr: "AmbiguousError…values.yaml:image.tag, values.yaml:worker.image.tag",
		},
		{
			name:  "an unquoted number is read as written",
			files: texts{"values.yaml": values("«1.10|\"1.11\"»")},
			from:  web + ":1.10",
			to:    web + ":1.11",
		},
		{
			name:  "the chart leaves out the tag of a pinned image",
			files: texts{"values.yaml": values("1.0.0\n  digest: «" + digestA + "|" + digestB + "»")},
			from:  web + "@" + digestA,
			to:    web + "@" + digestB,
		},
		{
			name: "the overlay has the running version",
			files: base.with(texts{
				"chart/values.yaml":         values("0.1.0"),
				"chart/values-live.yaml":    "image: {tag: «1.0.0|1.1.0»}\n",
				"chart/ci/test-values.yaml": "image: {tag: 1.0.0}\n",
			}),
			query: Query{Dir: "chart"},
		},
		{
			name: "the overlay is named after the namespace",
			files: base.with(texts{
				"chart/values-prod.yaml": "image: {tag: «1.0.0|1.1.0»}\n",
				"chart/values-dev.yaml":  "image: {tag: 1.0.0}\n",
			}),
			query: Query{Dir: "chart"},
		},
		{
			name: "two overlays",
			files: base.with(texts{
				"chart/values-eu.yaml": "image: {tag: 1.0.0}\n",
				"chart/values-us.yaml": "image: {tag: 1.0.0}\n",
			}),
			query:   Query{Dir: "chart"},
			wantErr: "AmbiguousError…values-eu.yaml…values-us.yaml",
		},
		{
			name: "one overlay inherits the tag",
			files: base.with(texts{
				"chart/values.yaml":    values("«1.0.0|1.1.0»"),
				"chart/values-eu.yaml": "replicas: 2\n",
			}),
			query: Query{Dir: "chart"},
		},
		{
			name: "two overlays inherit the tag",
			files: base.with(texts{
				"chart/values-eu.yaml": "replicas: 2\n",
				"chart/values-us.yaml": "replicas: 3\n",
			}),
			query:   Query{Dir: "chart"},
			wantErr: "AmbiguousError…also used by",
		},
		{
			name: "another environment inherits the tag",
			files: base.with(texts{
				"envs/eu/values.yaml": "replicas: 2\n",
				"envs/us/values.yaml": "replicas: 3\n",
			}),
			query:   Query{Dir: "chart", ValueFiles: []string{"envs/eu/values.yaml"}},
			wantErr: "AmbiguousError…also used by envs/us/values.yaml",
		},
		{
			name:    "a values file does not parse",
			files:   base.with(texts{"prod.yaml": "image: {tag\n"}),
			query:   Query{Dir: "chart", ValueFiles: []string{"prod.yaml"}},
			wantErr: "read \"prod.yaml\"",
		},
		{
			name: "subchart",
			files: base.with(texts{
				"chart/values.yaml":            "api:\n  image: {tag: «1.0.0|1.1.0»}\n",
				"chart/charts/api/Chart.yaml":  chart,
				"chart/charts/api/values.yaml": values("1.0.0"),
			}),
			query: Query{Dir: "chart"},
		},
		{
			name: "template",
			files: base.with(texts{
				"chart/values.yaml":        values("«1.0.0|1.1.0»"),
				"chart/templates/web.yaml": deployment("web", "\""+web+":{{ .Values.image.tag }}\""),
			}),
			query: Query{Dir: "chart"},
		},
		{
			name:    "an empty tag does not count unasked",
			files:   texts{"values.yaml": values("\"\"")},
			wantErr: "NotFoundError…image.tag is empty",
		},
		{
			name:    "no tag key",
			files:   texts{"values.yaml": "image: {repository: " + web + "}\n"},
			query:   Query{EmptyTag: true},
			wantErr: "NotFoundError…add a tag key",
		},
	})
}

func TestFindInReleases(t *testing.T) {
	base := texts{
		"chart/Chart.yaml":  chart,
		"chart/values.yaml": values("1.0.0"),
	}
	runCases(t, []testCase{
		{
			name: "HelmRelease",
			files: texts{
				"a.yaml": helmReleaseText("other", "values:\n"+indent(values("1.0.0"), 2)),
				"b.yaml": helmReleaseText("shop", "values:\n"+indent(values("«1.0.0|1.1.0»"), 2)),
			},
			query:   Query{Release: "shop"},
			wantKey: "b.yaml:spec.values.image.tag",
		},
		{
			name:  "default release name",
			files: texts{"a.yaml": helmReleaseText("shop", "targetNamespace: prod\nvalues: {image: "+web+":«1.0.0|1.1.0»}\n")},
			query: Query{Release: "prod-shop"},
		},
		{
			name:  "chart in the repository",
			files: base.with(texts{"apps/a.yaml": helmReleaseText("shop", "chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository}}}\nvalues:\n  image: {tag: «1.0.0|1.1.0»}\n")}),
			query: Query{Dir: "apps", Release: "shop"},
		},
		{
			name:    "chart elsewhere",
			files:   texts{"a.yaml": helmReleaseText("shop", "values:\n  image: {tag: 1.0.0}\n")},
			query:   Query{Release: "shop"},
			wantErr: "AmbiguousError…no file names its repository…a.yaml:spec.values.image.tag",
		},
		{
			name: "patched HelmRelease",
			files: texts{
				"base/kustomization.yaml": "resources: [a.yaml]\n",
				"base/a.yaml":             helmReleaseText("shop", "values:\n"+indent(values("1.0.0"), 2)),
				"dev/kustomization.yaml":  "namespace: dev\nresources: [../base]\n",
				"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\npatches: [{path: a.yaml}]\n",
				"prod/a.yaml":             helmReleaseText("shop", "values:\n  image: {tag: «1.0.0|1.1.0»}\n"),
			},
			query: Query{Dir: "prod", Release: "shop"},
		},
		{
			name: "JSON patch of a HelmRelease",
			files: texts{
				"kustomization.yaml": "resources: [a.yaml]\npatches: [{path: p.yaml, target: {kind: HelmRelease}}]\n",
				"a.yaml":             helmReleaseText("shop", "values:\n"+indent(values("1.0.0"), 2)),
				"p.yaml":             "- {op: replace, path: /spec/values/image/tag, value: «1.0.0|1.1.0»}\n",
			},
		},
		{
			name: "generated ConfigMap",
			files: texts{
				"kustomization.yaml": "resources: [a.yaml]\nconfigMapGenerator: [{name: v, files: [values.yaml=mine.yaml]}]\n",
				"a.yaml":             helmReleaseText("shop", "valuesFrom: [{kind: ConfigMap, name: v}]\n"),
				"mine.yaml":          values("«1.0.0|1.1.0»"),
			},
			query: Query{Release: "shop"},
		},
		{
			name: "a patch and a generator that leave a ConfigMap's values alone",
			files: texts{
				"base/kustomization.yaml": "resources: [a.yaml]\nconfigMapGenerator: [{name: v, files: [values.yaml=mine.yaml]}]\n",
				"base/a.yaml":             helmReleaseText("shop", "valuesFrom: [{kind: ConfigMap, name: v}]\n"),
				"base/mine.yaml":          values("«1.0.0|1.1.0»"),
				"prod/kustomization.yaml": "resources: [../base]\nconfigMapGenerator: [{name: v, behavior: merge, literals: [a=b]}]\npatches: [{path: p.yaml}]\n",
				"prod/p.yaml":             "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: v, labels: {team: shop}}\n",
			},
			query: Query{Dir: "prod", Release: "shop"},
		},
		{
			name: "ConfigMap",
			files: texts{
				"a.yaml": helmReleaseText("shop", "valuesFrom: [{kind: ConfigMap, name: v}]\n"),
				"b.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: v}\ndata:\n  values.yaml: |\n" + indent(values("«1.0.0|1.1.0»"), 4),
			},
			wantKey: "b.yaml:data.\"values.yaml\".image.tag",
		},
		{
			name:  "helmCharts",
			files: texts{"kustomization.yaml": "helmCharts:\n- releaseName: shop\n  valuesInline:\n" + indent(values("«1.0.0|1.1.0»"), 4)},
			query: Query{Release: "shop"},
		},
		{
			name:  "valuesObject",
			files: texts{"a.yaml": applicationText("shop", "helm:\n  valuesObject:\n"+indent(values("«1.0.0|1.1.0»"), 4))},
			query: Query{Application: "shop"},
		},
		{
			name:    "values in a block",
			files:   texts{"a.yaml": applicationText("shop", "helm:\n  values: | # größe\n\n    # Проверка\n"+indent(values("«1.0.0|\"1.10\"» # pinned"), 4))},
			to:      web + ":1.10",
			wantKey: "a.yaml:spec.source.helm.values.image.tag",
		},
		{
			name:    "values in a quoted string",
			files:   texts{"a.yaml": applicationText("shop", "helm: {values: \"image: "+web+":1.0.0\"}\n")},
			wantErr: "literal block",
		},
		{
			name:    "parameters win",
			files:   base.with(texts{"apps/a.yaml": applicationText("shop", "path: chart\nhelm:\n  values: |\n    image: {tag: 1.0.0}\n  parameters: [{name: image.tag, value: «1.0.0|1.1.0»}]\n")}),
			query:   Query{Application: "shop"},
			wantKey: "apps/a.yaml:spec.source.helm.parameters[name=image.tag].value",
		},
		{
			name: "an Application's values files",
			files: base.with(texts{
				"apps/a.yaml":  applicationText("a", "path: chart\nhelm: {valueFiles: [a.yaml]}\n"),
				"apps/b.yaml":  applicationText("b", "path: chart\nhelm: {valueFiles: [$values/b.yaml]}\n"),
				"chart/a.yaml": "image: {tag: 1.0.0}\n",
				"b.yaml":       "image: {tag: «1.0.0|1.1.0»}\n",
			}),
			query: Query{Application: "b"},
		},
		{
			name: "two Applications inherit the tag",
			files: base.with(texts{
				"apps/a.yaml": applicationText("a", "path: chart\n"),
				"apps/b.yaml": applicationText("b", "path: chart\n"),
			}),
			query:   Query{Application: "b"},
			wantErr: "AmbiguousError…also used by apps/a.yaml",
		},
		{
			name: "override file",
			files: base.with(texts{
				"chart/.argocd-source-shop.yaml": "helm:\n  parameters: [{name: image.tag, value: «1.0.0|1.1.0»}]\n",
				"prod.yaml":                      "image: {tag: 1.0.0}\n",
			}),
			query: Query{Dir: "chart", ValueFiles: []string{"prod.yaml"}, Application: "shop"},
		},
	})
}
