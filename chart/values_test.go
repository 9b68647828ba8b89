package chart

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"sigs.k8s.io/yaml"
)

const proxied = "{ui: {enabled: true, proxyHeader: X-User}, extraContainers: [{name: proxy, image: proxy}]}"

func container(t *testing.T, all manifests) corev1.Container {
	t.Helper()
	return only[appsv1.Deployment](t, all, "Deployment").Spec.Template.Spec.Containers[0]
}

func TestValuesBecomeFlags(t *testing.T) {
	all := render(t, read(t, "testdata/everything.yaml"))
	skeg := container(t, all)
	want := []string{
		"run", "--instance=updater", "--leader-elect", "--namespace=shop", "--namespace=123", "--cluster-name=prod: eu",
		"--dry-run=true", "--failure-log-lines=20", "--insecure-registry=true", "--log-format=json", "--log-level=debug",
		"--max-concurrent-rollouts=3", "--notification-level=warn", "--poll-schedule=*/5 * * * *", "--record-retention=90d",
		"--registry-plain-http=a.example.com,b.example.com", "--selector=team in (a, b)", "--ui-actions=true",
		"--ui-url=https://skeg.example.com", "--webhook-log-only=true", "--poll=false",
		"--registry-mirror=docker.io=mirror.example.com", "--registry-alias=push.example.com=pull.example.com",
		"--ui-listen=:9301", "--cloud-identity=false",
	}
	if !slices.Equal(skeg.Args, want) {
		t.Errorf("got arguments\n%q, want\n%q", skeg.Args, want)
	}
	if want := "registry.example.com:5000/skeg:20260101"; skeg.Image != want {
		t.Errorf("got image %s, want %s", skeg.Image, want)
	}
	budget := only[policyv1.PodDisruptionBudget](t, all, "PodDisruptionBudget").Spec
	if budget.MaxUnavailable != nil || budget.MinAvailable.String() != "50%" {
		t.Errorf("got budget %v, want only minAvailable", budget)
	}
	if secrets := ofKind[corev1.Secret](t, all, "Secret"); len(secrets) > 0 {
		t.Errorf("Secret %s is rendered in spite of existingSecret", secrets[0].Name)
	}
}

func TestAnUpstreamsSecretIsMountedWhereItsFlagPoints(t *testing.T) {
	all := render(t, "{upstreams: {staging: {existingSecret: reader, key: config}}, extraVolumes: [{name: own, emptyDir: {}}]}")
	skeg, volumes := container(t, all), only[appsv1.Deployment](t, all, "Deployment").Spec.Template.Spec.Volumes
	if len(volumes) != 2 || len(skeg.VolumeMounts) != 1 || skeg.VolumeMounts[0].Name != volumes[1].Name {
		t.Fatalf("got the volumes %v, mounted as %v", volumes, skeg.VolumeMounts)
	}
	secret := volumes[1].Secret
	flag := "--upstream=staging=" + filepath.Join(skeg.VolumeMounts[0].MountPath, secret.Items[0].Path)
	if secret.SecretName != "reader" || secret.Items[0].Key != "config" || !slices.Contains(skeg.Args, flag) {
		t.Errorf("got %v and the arguments %q", secret, skeg.Args)
	}
}

func TestNumbersAndBooleansStayTextWhereKubernetesWantsText(t *testing.T) {
	const scalars = "{a: true, b: 20260101, c: 0}"
	all := render(t, strings.ReplaceAll(`
image: {tag: 0}
extraArgs: [--max-concurrent-rollouts, 3]
extraEnv: [{name: POLL, value: false}, {name: MAIL_SMTP_PORT, value: 25}]
podAnnotations: MAP
podLabels: MAP
nodeSelector: MAP
service: {annotations: MAP}
serviceAccount: {annotations: MAP}
ingress: {enabled: true, hosts: [a.example.com], labels: MAP, annotations: MAP}
podDisruptionBudget: {minAvailable: 0}`, "MAP", scalars))

	pod, ingress := only[appsv1.Deployment](t, all, "Deployment").Spec.Template, only[networkingv1.Ingress](t, all, "Ingress")
	for _, got := range []map[string]string{
		pod.Annotations, pod.Labels, pod.Spec.NodeSelector, ingress.Labels, ingress.Annotations,
		only[corev1.Service](t, all, "Service").Annotations, only[corev1.ServiceAccount](t, all, "ServiceAccount").Annotations,
	} {
		if got["a"] != "true" || got["b"] != "20260101" || got["c"] != "0" {
			t.Errorf("%s became %q", scalars, got)
		}
	}
	skeg := container(t, all)
	if !strings.HasSuffix(skeg.Image, ":0") || !slices.Contains(skeg.Args, "3") {
		t.Errorf("got image %s and arguments %q", skeg.Image, skeg.Args)
	}
	want := []corev1.EnvVar{{Name: "POLL", Value: "false"}, {Name: "MAIL_SMTP_PORT", Value: "25"}}
	if !slices.Equal(skeg.Env[len(skeg.Env)-2:], want) {
		t.Errorf("got variables %v, want them to end in %v", skeg.Env, want)
	}
	if budget := only[policyv1.PodDisruptionBudget](t, all, "PodDisruptionBudget").Spec; budget.MinAvailable.String() != "0" {
		t.Errorf("got budget %v, want minAvailable 0", budget)
	}
}

func TestAnExternalServiceGetsAWarning(t *testing.T) {
	for kind, want := range map[string]bool{"ClusterIP": false, "LoadBalancer": true} {
		// helm template prints no notes, and a dry run assumes an old Kubernetes.
		folder := t.TempDir()
		must(t, os.CopyFS(folder, os.DirFS("skeg")))
		must(t, os.WriteFile(filepath.Join(folder, "Chart.yaml"), []byte("{apiVersion: v2, name: skeg, version: 0.1.0}"), 0o600))
		output, err := command(t, "helm", "install", release, folder, "--dry-run=client",
			"--set", "service.type="+kind).CombinedOutput()
		if err != nil || strings.Contains(string(output), "also exposes /metrics") != want {
			t.Errorf("%s: got %v and:\n%s", kind, err, output[max(0, len(output)-1000):])
		}
	}
}

func TestKeelsOwnNotificationLevelsAreAccepted(t *testing.T) {
	for _, level := range []string{"warning", "fatal"} {
		args := container(t, render(t, "notifications: {level: "+level+"}")).Args
		if !slices.Contains(args, "--notification-level="+level) {
			t.Errorf("%s: got arguments %q", level, args)
		}
	}
}

func TestGOMEMLIMITFollowsTheLimit(t *testing.T) {
	for values, want := range map[string][]string{
		"resources: {limits: {memory: 100Mi}}":        {"94371840"},
		"resources: {limits: {memory: 1.5G}}":         {"1350000000"},
		"resources: {limits: {memory: 200000000}}":    {"180000000"},
		"resources: {limits: null}":                   nil,
		"extraEnv: [{name: GOMEMLIMIT, value: 1GiB}]": {"1GiB"},
	} {
		var got []string
		for _, variable := range container(t, render(t, values)).Env {
			if variable.Name == "GOMEMLIMIT" {
				got = append(got, variable.Value)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("values %q: got %q, want %q", values, got, want)
		}
	}
}

func TestOnlyWebhooksAreExposed(t *testing.T) {
	all := render(t, read(t, "testdata/everything.yaml"))
	var got []string
	for _, rule := range only[networkingv1.Ingress](t, all, "Ingress").Spec.Rules {
		for _, path := range rule.HTTP.Paths {
			got = append(got, rule.Host+path.Path+" "+path.Backend.Service.Name+":"+path.Backend.Service.Port.Name)
		}
	}
	if want := []string{"a.example.com/v1/webhooks keel:http", "b.example.com/v1/webhooks keel:http"}; !slices.Equal(got, want) {
		t.Errorf("the Ingress exposes %q, want %q", got, want)
	}
	rules := fmt.Sprint(specOf(t, all, "HTTPRoute")["rules"])
	want := "[map[backendRefs:[map[name:keel port:80]] matches:[map[path:map[type:PathPrefix value:/v1/webhooks]]]]]"
	if rules != want {
		t.Errorf("the HTTPRoute exposes %s, want %s", rules, want)
	}
	if rules := only[networkingv1.NetworkPolicy](t, all, "NetworkPolicy").Spec.Ingress; len(rules) != 2 || len(rules[1].From) != 1 {
		t.Errorf("the NetworkPolicy lets in %v, want the page open to one peer", rules)
	}
}

func TestAPageBehindAProxyIsReachedOnlyThroughIt(t *testing.T) {
	all := render(t, proxied)
	args := container(t, all).Args
	if !slices.Contains(args, "--ui-listen=127.0.0.1:9301") || !slices.Contains(args, "--ui-proxy-header=X-User") {
		t.Errorf("got arguments %q", args)
	}
	if port := only[corev1.Service](t, all, "Service").Spec.Ports[1]; port.TargetPort.IntValue() != 4180 {
		t.Errorf("the Service leads to %v, want the proxy's port", port.TargetPort)
	}
}

func TestBadValuesAreRefusedWithAdvice(t *testing.T) {
	for values, want := range map[string]string{
		"upstreams: {staging: {}}":                              "existingSecret",
		"replicas: 3":                                           "replicas",
		"watchNamespaces: [Shop]":                               "watchNamespaces",
		"image: {tag: 1.10}":                                    "tag",
		"image: {repository: 'example.com:5000/skeg:v1'}":       "put that in image.tag",
		"image: {repository: ghcr.io/keel-hq/keel}":             "name Skeg's image",
		"image: {repository: keelhq/keel}":                      "name Skeg's image",
		"podDisruptionBudget: null":                             "missing property 'podDisruptionBudget'",
		"ui: {enabled: true}":                                   "needs authentication",
		"ui: {enabled: true, proxyHeader: X-User}":              "extraContainers",
		"ui: {actions: true}":                                   "ui.enabled",
		"{existingSecret: a, webhooks: {auth: none}}":           "webhooks.auth is none",
		"ingress: {enabled: true}":                              "ingress.hosts",
		"ingress: {hosts: [{host: a.example.com, paths: [/]}]}": "/v1/webhooks alone",
		"resources: {limits: {memory: 256m}}":                   "such as 256Mi",
		"extraArgs: [--slack-bot-token=hunter2]":                "SKEG_SLACK_BOT_TOKEN",
	} {
		output, err := helmTemplate(t, releaseNamespace, values)
		if err == nil || !strings.Contains(output, want) || strings.Contains(output, "hunter2") {
			t.Errorf("values %q: want a refusal that mentions %q, got %.300s", values, want, output)
		}
	}
}

func TestKeelsValuesAreAllRefusedAtOnce(t *testing.T) {
	var adviceByKey map[string]string
	must(t, yaml.Unmarshal([]byte(read(t, "skeg/files/keel-values.yaml")), &adviceByKey))
	var settings []string
	for key := range adviceByKey {
		settings = append(settings, key+"=false")
	}
	output, err := command(t, "helm", "template", "skeg", "--kube-version", "1.34.0",
		"--set", strings.Join(settings, ",")).CombinedOutput()
	if err == nil || len(adviceByKey) == 0 {
		t.Fatal("nothing was refused")
	}
	for key, advice := range adviceByKey {
		if !strings.Contains(string(output), key+": "+advice) {
			t.Fatalf("no advice for %s in:\n%s", key, output)
		}
	}
}
