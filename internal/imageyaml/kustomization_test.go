package imageyaml

import "testing"

// kustomizeCases all build in the directory prod.
func kustomizeCases() []testCase {
	base := texts{
		"base/kustomization.yaml": "resources: [web.yaml]\n",
		"base/web.yaml":           deployment("web", web+":1.0.0"),
	}
	return []testCase{
		{
			name:    "images entry",
			files:   base.with(texts{"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\nimages: [{name: " + web + ", newTag: «1.0.0|1.1.0»}]\n"}),
			query:   Query{Dir: "prod"},
			wantKey: "prod/kustomization.yaml:images[name=" + web + "].newTag",
		},
		{
			name: "inline entry of patchesStrategicMerge",
			files: base.with(texts{
				"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\npatchesStrategicMerge:\n- |\n" + indent(deployment("web", web+":«1.0.0|1.1.0»"), 2),
			}),
			query: Query{Dir: "prod"},
		},
		{
			name: "namespace picks the overlay",
			files: base.with(texts{
				"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\nimages: [{name: " + web + ", newTag: «1.0.0|1.1.0»}]\n",
				"dev/kustomization.yaml":  "namespace: dev\nresources: [../base]\nimages: [{name: " + web + ", newTag: 1.0.0}]\n",
			}),
		},
		{
			name: "the outermost entry wins",
			files: base.with(texts{
				"base/kustomization.yaml": "resources: [web.yaml]\nimages: [{name: " + web + ", newTag: 1.0.0}]\n",
				"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\nimages: [{name: " + web + ", newTag: «1.0.0|1.1.0»}]\n",
			}),
			query: Query{Dir: "prod"},
		},
		{
			name:  "prefix and suffix",
			files: base.with(texts{"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\nnamePrefix: eu-\nnameSuffix: -v2\nimages: [{name: " + web + ", newTag: «1.0.0|1.1.0»}]\n"}),
			query: Query{Dir: "prod", Name: "eu-web-v2"},
		},
		{
			name: "placeholder",
			files: base.with(texts{
				"base/web.yaml":           deployment("web", "app"),
				"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\nimages: [{name: app, newName: " + web + ", newTag: «1.0.0|1.1.0»}]\n",
			}),
			query: Query{Dir: "prod"},
		},
		{
			name: "an entry that only renames",
			files: base.with(texts{
				"base/web.yaml":           deployment("web", "app:«1.0.0|1.1.0»"),
				"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\nimages: [{name: app, newName: " + web + "}]\n",
			}),
			query: Query{Dir: "prod"},
		},
		{
			name: "an entry with another spelling does not apply",
			files: base.with(texts{
				"base/web.yaml":           deployment("web", "nginx:«1.0.0|1.1.0»"),
				"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\nimages: [{name: docker.io/library/nginx, newTag: 1.0.0}]\n",
			}),
			query: Query{Dir: "prod"},
			from:  "nginx:1.0.0",
			to:    "nginx:1.1.0",
		},
		{
			name: "a base that the other overlay overrides",
			files: base.with(texts{
				"base/web.yaml":              deployment("web", web+":«1.0.0|1.1.0»"),
				"prod/kustomization.yaml":    "namespace: prod\nresources: [../base]\n",
				"dev/kustomization.yaml":     "namespace: dev\nresources: [../base]\nimages: [{name: " + web + ", newTag: 1.0.0}]\n",
				"cluster/kustomization.yaml": "resources: [../prod, ../dev]\n",
			}),
			query: Query{Dir: "prod"},
		},
		{
			name: "files that are not included",
			files: base.with(texts{
				"prod/kustomization.yaml":     "namespace: prod\nresources: [../base]\nimages: [{name: " + web + ", newTag: «1.0.0|1.1.0»}]\n",
				"prod/old.yaml":               deployment("web", web+":1.0.0"),
				"prod/old/kustomization.yaml": "resources: [../old.yaml]\n",
			}),
			query: Query{Dir: "prod"},
		},
		{
			name: "patch file",
			files: base.with(texts{
				"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\npatches: [{path: patch.yaml}]\n",
				"prod/patch.yaml":         deployment("web", web+":«1.0.0|1.1.0»"),
			}),
		},
		{
			name: "patchesStrategicMerge",
			files: base.with(texts{
				"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\npatchesStrategicMerge: [patch.yaml]\n",
				"prod/patch.yaml":         deployment("web", web+":«1.0.0|1.1.0»"),
			}),
			query: Query{Dir: "prod"},
		},
		{
			name:  "inline patch with a target",
			files: base.with(texts{"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\npatches:\n- target: {kind: Deployment, name: w.*}\n  patch: |-\n" + indent(deployment("any", web+":«1.0.0|1.1.0»"), 4)}),
			query: Query{Dir: "prod"},
		},
		{
			name:  "JSON patch",
			files: base.with(texts{"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\npatches:\n- target: {name: web}\n  patch: |\n    - op: replace\n" + "      path: /spec/template/spec/containers/0/image\n      value: " + web + ":«1.0.0|1.1.0»\n"}),
			query: Query{Dir: "prod"},
		},
		{
			name: "an entry wins over a patch",
			files: base.with(texts{
				"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\npatches: [{path: patch.yaml}]\nimages: [{name: " + web + ", newTag: «1.0.0|1.1.0»}]\n",
				"prod/patch.yaml":         deployment("web", web+":1.0.0"),
			}),
			query: Query{Dir: "prod"},
		},
		{
			name: "component",
			files: base.with(texts{
				"prod/kustomization.yaml":    "namespace: prod\nresources: [../base]\ncomponents: [../version]\n",
				"version/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\nimages: [{name: " + web + ", newTag: «1.0.0|1.1.0»}]\n",
			}),
		},
		{
			name:  "a tag that looks like a number",
			files: base.with(texts{"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\nimages: [{name: " + web + ", newTag: «1.0.0|\"1.10\"»}]\n"}),
			query: Query{Dir: "prod"},
			to:    web + ":1.10",
		},
		{
			name:  "a pin goes into the tag",
			files: base.with(texts{"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\nimages: [{name: " + web + ", newTag: 1.0.0«|@" + digestA + "»}]\n"}),
			query: Query{Dir: "prod"},
			to:    web + ":1.0.0@" + digestA,
		},
		{
			name:  "tag and digest",
			files: base.with(texts{"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\nimages: [{name: " + web + ", newTag: «1.0.0|1.1.0», digest: «" + digestA + "|" + digestB + "»}]\n"}),
			query: Query{Dir: "prod"},
			from:  web + ":1.0.0@" + digestA,
			to:    web + ":1.1.0@" + digestB,
		},
		{
			name:  "the digest is emptied",
			files: base.with(texts{"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\nimages: [{name: " + web + ", newTag: «1.0.0|1.1.0», digest: «" + digestA + "|\"\"»}]\n"}),
			query: Query{Dir: "prod"},
			from:  web + ":1.0.0@" + digestA,
		},
		{
			name:  "digest alone",
			files: base.with(texts{"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\nimages: [{name: " + web + ", digest: «" + digestA + "|" + digestB + "»}]\n"}),
			query: Query{Dir: "prod"},
			from:  web + "@" + digestA,
			to:    web + "@" + digestB,
		},
		{
			name: "image volume",
			files: base.with(texts{
				"base/web.yaml":           deployment("web", "redis:7") + "      volumes: [{name: data, image: {reference: " + web + ":1.0.0}}]\n",
				"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\nimages: [{name: " + web + ", newTag: «1.0.0|1.1.0»}]\n",
			}),
			query: Query{Dir: "prod", Container: "data"},
		},
	}
}

func TestFindInKustomizations(t *testing.T) { runCases(t, kustomizeCases()) }

func TestKustomizationsInDoubt(t *testing.T) {
	base := texts{
		"base/kustomization.yaml": "resources: [web.yaml]\n",
		"base/web.yaml":           deployment("web", web+":1.0.0"),
	}
	runCases(t, []testCase{
		{
			name: "shared base outside the directory",
			files: base.with(texts{
				"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\n",
				"dev/kustomization.yaml":  "namespace: dev\nresources: [../base]\n",
			}),
			query:   Query{Dir: "prod"},
			wantErr: "AmbiguousError…also used by dev/kustomization.yaml…base/web.yaml:spec.",
		},
		{
			name:    "the directory is another environment's base",
			files:   base.with(texts{"dev/kustomization.yaml": "namespace: dev\nresources: [../base]\n"}),
			query:   Query{Dir: "base"},
			wantErr: "AmbiguousError…also used by dev/kustomization.yaml",
		},
		{
			name: "shared base inside the directory",
			files: base.with(texts{
				"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\n",
				"dev/kustomization.yaml":  "namespace: dev\nresources: [../base]\n",
			}),
			wantErr: "AmbiguousError…also used by dev/",
		},
		{
			name: "a key allows the shared base",
			files: base.with(texts{
				"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\n",
				"dev/kustomization.yaml":  "namespace: dev\nresources: [../base]\n",
				"base/web.yaml":           deployment("web", web+":«1.0.0|1.1.0»"),
			}),
			query: Query{Dir: "prod"},
			key:   "base/web.yaml:spec.template.spec.containers[0].image",
		},
		{
			name: "one namespace in two clusters",
			files: base.with(texts{
				"eu/kustomization.yaml": "namespace: prod\nresources: [../base]\nimages: [{name: " + web + ", newTag: 1.0.0}]\n",
				"us/kustomization.yaml": "namespace: prod\nresources: [../base]\nimages: [{name: " + web + ", newTag: 1.0.0}]\n",
			}),
			wantErr: "AmbiguousError…eu/…us/",
		},
		{
			name: "this overlay has moved on",
			files: base.with(texts{
				"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\nimages: [{name: " + web + ", newTag: 2.0.0}]\n",
				"dev/kustomization.yaml":  "namespace: dev\nresources: [../base]\nimages: [{name: " + web + ", newTag: 1.0.0}]\n",
			}),
			wantErr: "NotFoundError…prod/kustomization.yaml",
		},
		{
			name:    "an overlay does not parse",
			files:   base.with(texts{"prod/kustomization.yaml": "resources: [../base\n"}),
			wantErr: "read \"prod/kustomization.yaml\"",
		},
		{
			name: "a patch selects by label",
			files: base.with(texts{
				"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\npatches: [{path: patch.yaml, target: {labelSelector: a=b}}]\n",
				"prod/patch.yaml":         deployment("web", web+":1.0.0"),
			}),
			query:   Query{Dir: "prod"},
			wantErr: "AmbiguousError…by label",
		},
		{
			name: "an inline patch has several documents",
			files: base.with(texts{
				"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\npatches:\n- patch: |\n" +
					indent(deployment("web", web+":1.0.0")+"---\n"+deployment("worker", web+":1.0.0"), 4),
			}),
			query:   Query{Dir: "prod"},
			wantErr: "AmbiguousError…inline patch in prod/kustomization.yaml",
		},
		{
			name:    "no key for the tag",
			files:   base.with(texts{"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\nimages: [{name: " + web + ", digest: " + digestA + "}]\n"}),
			query:   Query{Dir: "prod"},
			from:    web + "@" + digestA,
			wantErr: "add a key for the tag",
		},
		{
			name: "cycle",
			files: base.with(texts{
				"base/kustomization.yaml": "resources: [web.yaml, ../prod]\n",
				"prod/kustomization.yaml": "namespace: prod\nresources: [../base]\nimages: [{name: " + web + ", newTag: «1.0.0|1.1.0»}]\n",
			}),
			query: Query{Dir: "prod"},
		},
		{
			name:  "remote base",
			files: texts{"kustomization.yaml": "resources: [\"https://example.com/shop//base?ref=v1\"]\nimages: [{name: " + web + ", newTag: «1.0.0|1.1.0»}]\n"},
		},
		{
			name: "patch of a remote base",
			files: texts{
				"kustomization.yaml": "resources: [\"https://example.com/shop//base\"]\npatches: [{path: patch.yaml}]\n",
				"patch.yaml":         deployment("web", web+":«1.0.0|1.1.0»"),
			},
		},
	})
}

func TestFindInFluxAndArgoObjects(t *testing.T) {
	base := texts{
		"base/kustomization.yaml": "resources: [web.yaml]\n",
		"base/web.yaml":           deployment("web", web+":1.0.0"),
	}
	runCases(t, []testCase{
		{
			name:    "Flux images",
			files:   base.with(texts{"cluster/web.yaml": fluxText("web", "path: ./base\nimages: [{name: "+web+", newTag: «1.0.0|1.1.0»}]\n")}),
			wantKey: "cluster/web.yaml:spec.images[name=" + web + "].newTag",
		},
		{
			name:  "Flux images for another repository",
			files: texts{"web.yaml": fluxText("web", "path: ./deploy\nimages: [{name: "+web+", newTag: «1.0.0|1.1.0»}]\n")},
		},
		{
			name: "Flux target namespace",
			files: base.with(texts{
				"cluster/a.yaml": fluxText("a", "path: base\ntargetNamespace: dev\nimages: [{name: "+web+", newTag: 1.0.0}]\n"),
				"cluster/b.yaml": fluxText("b", "path: base\ntargetNamespace: prod\nimages: [{name: "+web+", newTag: «1.0.0|1.1.0»}]\n"),
			}),
			query: Query{Dir: "cluster"},
		},
		{
			name: "Flux deploys its own directory",
			files: base.with(texts{
				"cluster/sync.yaml": fluxText("flux-system", "path: ./\n"),
				"cluster/apps.yaml": fluxText("apps", "path: ./base\n"),
				"base/web.yaml":     deployment("web", web+":«1.0.0|1.1.0»"),
			}),
		},
		{
			name: "Flux deploys a base twice",
			files: base.with(texts{
				"cluster/a.yaml": fluxText("a", "path: base\ntargetNamespace: dev\n"),
				"cluster/b.yaml": fluxText("b", "path: base\ntargetNamespace: prod\n"),
			}),
			wantErr: "AmbiguousError…also used by cluster/a.yaml",
		},
		{
			name: "Argo CD images",
			files: base.with(texts{
				"apps/a.yaml": applicationText("a", "path: base\nkustomize: {images: ["+web+":1.0.0]}\n"),
				"apps/b.yaml": applicationText("b", "path: base\nkustomize: {images: ["+web+":«1.0.0|1.1.0»]}\n"),
			}),
			query: Query{Application: "team_b"},
		},
		{
			name: "Argo CD renames",
			files: base.with(texts{
				"base/web.yaml": deployment("web", "app"),
				"apps/a.yaml":   applicationText("a", "path: base\nkustomize: {images: [app="+web+":«1.0.0|1.1.0»]}\n"),
			}),
		},
		{
			name:  "Argo CD override file",
			files: base.with(texts{"base/.argocd-source-shop.yaml": "kustomize:\n  images:\n  - " + web + ":«1.0.0|1.1.0»\n"}),
			query: Query{Dir: "base", Application: "shop"},
		},
	})
}
