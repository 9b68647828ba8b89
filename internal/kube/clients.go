package kube

import (
	"cmp"

	appsv1 "k8s.io/client-go/kubernetes/typed/apps/v1"
	authenticationv1 "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationv1 "k8s.io/client-go/kubernetes/typed/authorization/v1"
	batchv1 "k8s.io/client-go/kubernetes/typed/batch/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// Clients is the part of client-go's kubernetes.Interface that is in use.
// client-go's Clientset would link the code of some fifty more API groups into the binary.
type Clients interface {
	CoreV1() corev1.CoreV1Interface
	AppsV1() appsv1.AppsV1Interface
	BatchV1() batchv1.BatchV1Interface
	CoordinationV1() coordinationv1.CoordinationV1Interface
	AuthenticationV1() authenticationv1.AuthenticationV1Interface
	AuthorizationV1() authorizationv1.AuthorizationV1Interface
}

// NewClients returns clients that share one HTTP client. The config's rate limit applies to each API group separately.
func NewClients(config *rest.Config) (Clients, error) {
	if config.UserAgent == "" {
		config = rest.CopyConfig(config)
		config.UserAgent = rest.DefaultKubernetesUserAgent()
	}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	var c clientSet
	var errs [6]error
	c.core, errs[0] = corev1.NewForConfigAndClient(config, httpClient)
	c.apps, errs[1] = appsv1.NewForConfigAndClient(config, httpClient)
	c.batch, errs[2] = batchv1.NewForConfigAndClient(config, httpClient)
	c.coordination, errs[3] = coordinationv1.NewForConfigAndClient(config, httpClient)
	c.authentication, errs[4] = authenticationv1.NewForConfigAndClient(config, httpClient)
	c.authorization, errs[5] = authorizationv1.NewForConfigAndClient(config, httpClient)
	return c, cmp.Or(errs[:]...)
}

type clientSet struct {
	core           corev1.CoreV1Interface
	apps           appsv1.AppsV1Interface
	batch          batchv1.BatchV1Interface
	coordination   coordinationv1.CoordinationV1Interface
	authentication authenticationv1.AuthenticationV1Interface
	authorization  authorizationv1.AuthorizationV1Interface
}

func (c clientSet) CoreV1() corev1.CoreV1Interface    { return c.core }
func (c clientSet) AppsV1() appsv1.AppsV1Interface    { return c.apps }
func (c clientSet) BatchV1() batchv1.BatchV1Interface { return c.batch }

func (c clientSet) CoordinationV1() coordinationv1.CoordinationV1Interface { return c.coordination }

func (c clientSet) AuthenticationV1() authenticationv1.AuthenticationV1Interface {
	return c.authentication
}

func (c clientSet) AuthorizationV1() authorizationv1.AuthorizationV1Interface { return c.authorization }
