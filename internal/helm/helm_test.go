package helm

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// The tests in e2e compare these results with the real helm.

func toJSON(t *testing.T, text string) []byte {
	t.Helper()
	encoded, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

// newRelease has a Deployment for each NAME=IMAGE, and goes through a Secret.
func newRelease(t *testing.T, values, config string, workloads ...string) *release {
	t.Helper()
	manifest := "---\n# Source: shop/templates/secret.yaml\nkind: Secret\nstringData: {containers: 'shop/web:1.0.0'}\n"
	for _, workload := range workloads {
		name, ref, _ := strings.Cut(workload, "=")
		namespace, name, _ := strings.Cut(strings.Replace("shop/"+name, "shop/other/", "other/", 1), "/")
		manifest += fmt.Sprintf("---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {namespace: %s, name: %s}\n"+
			"spec:\n  template:\n    spec:\n      containers:\n      - {name: app, image: %q}\n", namespace, name, ref)
	}
	fields := rawObject{"config": toJSON(t, config), "chart": fmt.Appendf(nil, `{"values": %s}`, toJSON(t, values))}
	set(fields, "manifest", manifest)
	secret, err := encode(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Labels: map[string]string{}}}, fields, rawObject{}, metav1.Now().Time)
	if err != nil {
		t.Fatal(err)
	}
	r, err := decodeRelease(secret)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func draft(annotations map[string]string, ref string) *kubernetes.Workload {
	template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: ref}}}}
	return kubernetes.Draft(rollout.KindDeployment, &metav1.ObjectMeta{Namespace: "shop", Name: "web", Annotations: annotations}, template, policy.Defaults{})
}

func TestWhichValuesAndWorkloadsAnUpdateChanges(t *testing.T) {
	const one, web, worker = "{repository: shop/web, tag: 1.0.0}", "web=shop/web:1.0.0", "worker=shop/web:1.0.0"
	for name, c := range map[string]struct {
		values, config, key string
		workloads           []string
		want                string
	}{
		"a default":             {"image: " + one, "", "", []string{web}, `{"image":{"tag":"1.10"}} web`},
		"the user's value":      {"image: {repository: shop/web, tag: 0.1.0}", "{image: {tag: 1.0.0}, size: 12345678901234567}", "", []string{web}, `{"image":{"tag":"1.10"},"size":12345678901234567} web`},
		"the appVersion":        {"image: {repository: shop/web, tag: null}", "", "", []string{web}, `{"image":{"tag":"1.10"}} web`},
		"a whole reference":     {"api: {image: 'shop/web:1.0.0'}", "", "", []string{web}, `{"api":{"image":"shop/web:1.10"}} web`},
		"in a list":             {"extra: [{name: a}, {name: app, image: 'shop/web:1.0.0'}]", "", "", []string{web}, `{"extra":[{"name":"a"},{"image":"shop/web:1.10","name":"app"}]} web`},
		"a shared value":        {"image: " + one, "", "", []string{web, worker, "old=shop/web:0.9.0"}, `{"image":{"tag":"1.10"}} web worker`},
		"a value for each":      {"{web: {image: " + one + "}, worker: {image: " + one + "}}", "", "", []string{web, worker}, `{"web":{"image":{"tag":"1.10"}}} web`},
		"one value is named":    {"{image: " + one + ", worker: {image: " + one + "}}", "", "", []string{web, worker, "api=shop/web:1.0.0"}, `{"image":{"tag":"1.10"}} web api`},
		"two values, no hint":   {"{a: " + one + ", b: " + one + "}", "", "", []string{web}, "error: values.yaml:b"},
		"a key":                 {"{a: " + one + ", b: " + one + "}", "", "values.yaml:b.tag", []string{web}, `{"b":{"tag":"1.10"}} web`},
		"a key, and a stranger": {"{a: " + one + ", b: " + one + "}", "", "b.tag", []string{web, worker}, "error: may share the value"},
		"both keys":             {"{a: " + one + ", b: " + one + "}", "", "a.tag, b.tag", []string{web, worker}, `{"a":{"tag":"1.10"},"b":{"tag":"1.10"}} web worker`},
		"written in a template": {"replicas: 1", "", "", []string{web}, "error: shop/web"},
		"not in the release":    {"image: " + one, "", "", []string{worker}, "error: does not give container app"},
		"in another namespace":  {"image: " + one, "", "", []string{web, "other/" + worker}, "error: another namespace"},
	} {
		r, w := newRelease(t, c.values, c.config, c.workloads...), draft(map[string]string{"skeg.dev/policy": "minor", "skeg.dev/write-back-key": c.key}, "shop/web:1.0.0")
		e, err := r.edit(w, map[string]image.Reference{"app": w.Containers[0].Image.With("1.10", "")})
		if cause, fails := strings.CutPrefix(c.want, "error: "); fails || err != nil {
			if err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%s: got %v, want %s", name, err, c.want)
			}
			continue
		}
		got, next := string(e.config), *r
		next.Manifest = e.manifest
		for _, moved := range next.movesSince(r, "shop") {
			got += " " + moved.workload.Name
		}
		if got != c.want || strings.ReplaceAll(e.manifest, "web:1.10", "web:1.0.0") != r.Manifest {
			t.Errorf("%s: got %s, want %s; the manifest is\n%s", name, got, c.want, e.manifest)
		}
	}
}

func TestTwoContainersWithTheSameImageMoveTogether(t *testing.T) {
	const one = "{repository: shop/web, tag: 1.0.0}"
	for values, want := range map[string]string{
		"image: " + one: `{"image":{"tag":"1.10"}}`,
		"{image: " + one + ", worker: {image: " + one + "}}": `{"image":{"tag":"1.10"},"worker":{"image":{"tag":"1.10"}}}`,
	} {
		r, w := newRelease(t, values, "", "web=shop/web:1.0.0"), draft(map[string]string{"skeg.dev/policy": "minor"}, "shop/web:1.0.0")
		r.Manifest += "      - {name: worker, image: \"shop/web:1.0.0\"}\n"
		to := w.Containers[0].Image.With("1.10", "")
		e, err := r.edit(w, map[string]image.Reference{"app": to, "worker": to})
		if err != nil || string(e.config) != want || strings.Count(e.manifest, "web:1.10") != 2 {
			t.Errorf("%s: got %+v and %v", values, e, err)
		}
	}
}

func TestAnEditIsWhatTheChartWouldRender(t *testing.T) {
	const one, web, worker = "{repository: shop/web, tag: 1.0.0}", "web=shop/web:1.0.0", "worker=shop/web:1.0.0"
	for name, c := range map[string]struct {
		values, worker string
		// The worker comes from this template, which has this text.
		template, text string
		pin            bool
		want           string
	}{
		"a subchart's own default":     {values: "image: " + one, worker: worker, template: "charts/jobs/templates/worker.yaml", want: "web"},
		"a global value":               {values: "global: {image: " + one + "}", worker: worker, template: "charts/jobs/templates/worker.yaml", want: "web worker"},
		"an image in the template":     {values: "image: " + one, worker: worker, template: "templates/worker.yaml", text: "image: shop/web:1.0.0", want: "web"},
		"a repository with no tag key": {values: "{image: " + one + ", worker: {repository: shop/worker}}", worker: "worker=shop/worker:1.0.0", want: "error: shop/worker:1.10 may not exist"},
		"a repository with no tag":     {values: "{image: " + one + ", worker: {repository: shop/worker, tag: ''}}", worker: "worker=shop/worker:1.0.0", want: "error: may not exist"},
		"both from the appVersion":     {values: "{image: {repository: shop/web, tag: ''}, worker: {repository: shop/worker, tag: ''}}", worker: "worker=shop/worker:1.0.0", want: "web"},
		"a pin in a label":             {values: "image: " + one, worker: worker, template: "templates/worker.yaml", text: "  app.kubernetes.io/version: {{ .Values.image.tag | quote }}", pin: true, want: "error: cannot hold a digest"},
		"a label without the pin":      {values: "image: " + one, worker: worker, template: "templates/worker.yaml", text: `  version: {{ .Values.image.tag | splitList "@" | first }}`, pin: true, want: "web worker"},
	} {
		r, w := newRelease(t, c.values, "", web, c.worker), draft(map[string]string{"skeg.dev/policy": "minor"}, "shop/web:1.0.0")
		last := strings.LastIndex(r.Manifest, "apiVersion")
		r.Manifest = r.Manifest[:last] + "# Source: shop/" + c.template + "\n" + r.Manifest[last:]
		r.Chart.Templates = []templateFile{{c.template, []byte(c.text)}}
		to := w.Containers[0].Image.With("1.10", "")
		if c.pin {
			to.Digest = image.Digest("sha256:" + strings.Repeat("a", 64))
		}

		e, err := r.edit(w, map[string]image.Reference{"app": to})

		var moved []string
		for i := 0; err == nil && i < len(e.moves); i++ {
			moved = append(moved, e.moves[i].workload.Name)
		}
		if cause, fails := strings.CutPrefix(c.want, "error: "); fails && !strings.Contains(fmt.Sprint(err), cause) || !fails && strings.Join(moved, " ") != c.want {
			t.Errorf("%s: got %v, %v; want %s", name, moved, err, c.want)
		}
	}
}

func TestKeelsBlockBecomesSettings(t *testing.T) {
	r := newRelease(t, "image: {registry: registry.test, repository: shop/web, tag: 1.0.0}\nworker: {image: 'registry.test/shop/web:1.0.0'}",
		"keel: {policy: force, matchTag: true, approvals: 2, notificationChannels: [a, b], images: [{repository: image.repository, tag: image.tag}, {repository: typo}]}",
		"web=registry.test/shop/web:1.0.0", "old=registry.test/shop/web:0.9.0", "other/web=registry.test/shop/web:1.0.0", "worker=registry.test/shop/web:1.0.0")

	all, err := r.keelSettings()
	w := draft(map[string]string{policy.HelmValuesAnnotation: all[draft(nil, "web").Key], "skeg.dev/notify": "mine"}, "registry.test/shop/web:1.0.0")

	if len(all) != 1 || err == nil || !strings.Contains(err.Error(), `"typo"`) || w.Invalid != nil {
		t.Fatalf("got %v, %v, %v", all, err, w.Invalid)
	}
	s := w.Settings
	if got := fmt.Sprint(s.Rules[0].FollowsDigest(), s.Poll, s.Gates.List(), s.Notify, s.WriteBack.Method, s.WriteBack.ContainerKeys); got != "true false [approvals 2] [mine]helmmap[app:image.tag]" {
		t.Errorf("got %s", got)
	}
}

func TestOnlyHelmsOwnFieldsAreAppliedAgain(t *testing.T) {
	var live object
	if err := json.Unmarshal(toJSON(t, `{spec: {replicas: 7, future: {a: 1}, selector: {x: z}, resources: {cpu: 1}, finalizers: [a, b],
		ports: [{port: 80, protocol: TCP, name: theirs}, {port: 81, protocol: TCP}]}}`), &live); err != nil {
		t.Fatal(err)
	}
	entry := func(manager string, operation metav1.ManagedFieldsOperationType, fields string) metav1.ManagedFieldsEntry {
		return metav1.ManagedFieldsEntry{Manager: manager, Operation: operation, FieldsV1: metav1.NewFieldsV1(`{"f:spec": {` + fields + `}}`)}
	}
	const port = `"k:{\"port\":80,\"protocol\":\"TCP\"}"`
	entries := []metav1.ManagedFieldsEntry{
		entry("helm", metav1.ManagedFieldsOperationUpdate, `"f:replicas": {}`),
		entry("kubectl", metav1.ManagedFieldsOperationApply, `"f:resources": {"f:cpu": {}}, "f:ports": {`+port+`: {"f:name": {}}}`),
		entry("helm", metav1.ManagedFieldsOperationApply,
			`"f:future": {"f:a": {}}, "f:selector": {}, "f:resources": {}, "f:finalizers": {"v:\"b\"": {}}, "f:ports": {`+port+`: {".": {}, "f:port": {}}}`),
	}

	owned, err := ownedByHelm(live, entries)
	got, _ := json.Marshal(owned)

	want := toJSON(t, "{spec: {future: {a: 1}, selector: {x: z}, resources: {}, finalizers: [b], ports: [{port: 80, protocol: TCP}]}}")
	if diff := cmp.Diff(string(want), string(got)); diff != "" || err != nil {
		t.Error(diff, err)
	}
	if owned, _ := ownedByHelm(live, entries[:2]); owned != nil {
		t.Errorf("Helm 3 has applied %v", owned)
	}
}

func TestASecretThatIsNoReleaseIsRefused(t *testing.T) {
	huge, _ := encode(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{}}},
		rawObject{"manifest": []byte(`"` + strings.Repeat("a", maxReleaseSize) + `"`)}, rawObject{}, metav1.Now().Time)
	for want, secret := range map[string]*corev1.Secret{"EOF": {}, "32 MiB": huge} {
		if _, err := decodeRelease(secret); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
