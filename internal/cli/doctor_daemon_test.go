package cli

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

func TestTheSetupIsReadThoughCredentialsComeFromASecret(t *testing.T) {
	fromSecret := &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{Key: "key"}}
	var deployment appsv1.Deployment
	deployment.Namespace = "skeg"
	deployment.Spec.Template.Spec.Containers = []corev1.Container{{
		Args: []string{"run", "--leader-elect", "--namespace=shop", "--ui-listen=:9301"},
		Env: []corev1.EnvVar{
			{Name: "AUTHENTICATED_WEBHOOKS", Value: "true"},
			{Name: "BASIC_AUTH_USER", ValueFrom: fromSecret},
			{Name: "BASIC_AUTH_PASSWORD", ValueFrom: fromSecret},
		},
	}}

	setup, port, err := readSetup(deployment)

	if err != nil || port != "9300" || !setup.LeaderElect || !slices.Equal(setup.Namespaces, []string{"shop"}) {
		t.Errorf("got %+v, port %q and error %v", setup, port, err)
	}
}
