package gitops

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/forge"
	"skeg.dev/skeg/internal/git"
	"skeg.dev/skeg/internal/imageyaml"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
)

const defaultAuthor = "Skeg <skeg@skeg.invalid>"

// target is a workload's source, with all that is needed to write to it.
type target struct {
	source
	access
	credentials git.Credentials
	signer      git.Signer
}

// access is comparable, and equal for the workloads that may share a connection and a commit.
type access struct {
	remote git.URL
	// secrets is a hash of the credentials and of the signing key.
	secrets  string
	author   git.Author
	forge    forge.Kind
	forgeURL string
}

// targetOf reads Secrets only in the workload's own namespace, and never those that Flux or Argo CD use.
func (w *Writer) targetOf(ctx context.Context, workload *kubernetes.Workload, images map[string]image.Reference) (*target, error) {
	settings, f := settingsOf(workload), w.newFinder()
	if err := CheckSettings(settings); err != nil {
		return nil, deliver.Refused(err)
	}
	found, err := f.sourceOf(ctx, workload, images)
	if err != nil {
		return nil, err
	}
	t := &target{source: found, access: access{forgeURL: settings.ForgeURL}}
	// CheckSettings has parsed these two.
	t.author, _ = git.ParseAuthor(cmp.Or(settings.Author, defaultAuthor))
	t.forge, _ = forge.ParseKind(settings.Forge)
	if t.remote, err = git.ParseURL(found.url); err != nil {
		return nil, deliver.Refused(fmt.Errorf("the URL in %s: %w; set skeg.dev/git-url", found.syncer, err))
	}
	if t.credentials, err = readSecret(ctx, f, workload.Key.Namespace, settings.Secret, git.ReadCredentials); err != nil {
		return nil, err
	}
	t.secrets = t.credentials.Hash()
	t.signer, err = readSecret(ctx, f, workload.Key.Namespace, settings.SigningSecret, func(data map[string][]byte) (git.Signer, error) {
		t.secrets += fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, data)))
		return git.ReadSigner(data)
	})
	return t, err
}

// readSecret returns the zero T if the name is empty.
func readSecret[T any](ctx context.Context, f *finder, namespace, name string, parse func(map[string][]byte) (T, error)) (value T, err error) {
	if name == "" {
		return value, nil
	}
	o := Object{kindSecret, types.NamespacedName{Namespace: namespace, Name: name}}
	secret, err := read[corev1.Secret](ctx, f, o)
	if err != nil {
		return value, err
	}
	if value, err = parse(secret.Data); err != nil {
		return value, deliver.Refused(fmt.Errorf("%s: %w", o, err))
	}
	return value, nil
}

// CheckSettings returns an error for the first of the settings for Git that is invalid. It quotes no URL.
func CheckSettings(settings *policy.WriteBack) error {
	err := cmp.Or(
		checkSetting("git-url", settings.URL, git.ParseURL), checkSetting("git-forge-url", settings.ForgeURL, git.ParseBaseURL),
		checkSetting("git-author", settings.Author, git.ParseAuthor), checkSetting("git-forge", settings.Forge, forge.ParseKind),
		checkSetting("git-branch", settings.Branch, func(name string) (string, error) { return name, git.CheckBranchName(name) }),
		checkSetting("write-back-key", settings.Key, imageyaml.ParseKey))
	for _, container := range slices.Sorted(maps.Keys(settings.ContainerKeys)) {
		err = cmp.Or(err, checkSetting("write-back-key."+container, settings.ContainerKeys[container], imageyaml.ParseKey))
	}
	return err
}

func checkSetting[T any](name, text string, parse func(string) (T, error)) error {
	if text == "" {
		return nil
	}
	if _, err := parse(text); err != nil {
		return fmt.Errorf("skeg.dev/%s: %w", name, err)
	}
	return nil
}

func (t *target) open() (*git.Remote, error) {
	remote, err := git.Open(t.remote, t.credentials)
	if err != nil {
		return nil, deliver.Refused(fmt.Errorf("skeg.dev/git-secret: %w", err))
	}
	return remote, nil
}

func (t *target) commitReceipt(commit git.Hash) update.Receipt {
	return update.Receipt{WriteBack: update.WriteBack{Commit: string(commit), URL: forge.CommitURL(t.remote, t.forge, t.forgeURL, commit)}}
}
