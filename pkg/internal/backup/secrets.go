package backup

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
)

// A backup is gzipped and split. Its head, a Secret named by CRD and ID, holds the first piece and
// lists the Secrets that hold the others, which are named by their content.
const (
	typeHead corev1.SecretType = "crdmanager.cattle.io/backup"
	typePart corev1.SecretType = "crdmanager.cattle.io/backup-part"

	// labelID is on the head and the parts, so that one selector deletes them all.
	labelID           = "crdmanager.cattle.io/backup"
	annotationCRD     = "crdmanager.cattle.io/crd"
	annotationObjects = "crdmanager.cattle.io/objects"
	keyPiece          = "objects.yaml.gz"
	keyParts          = "parts"

	// Leaves the head room for its list of parts, within the 1 MiB of a Secret.
	pieceBytes = 900 << 10
	// Leaves room for the ID and a part's hash, within the 253 characters of a name.
	maxCRDInName = 200
)

type secretStore struct{ client coreclient.SecretInterface }

// NewSecrets returns a store that needs no verb but create.
func NewSecrets(client coreclient.SecretInterface) Store { return secretStore{client} }

// Save returns the backup's name. The head is created last, so a backup that has one is whole.
func (s secretStore) Save(ctx context.Context, backup *Backup) (string, error) {
	return s.save(ctx, backup, metav1.CreateOptions{})
}

// Try is a dry run of each Secret.
func (s secretStore) Try(ctx context.Context, backup *Backup) error {
	_, err := s.save(ctx, backup, dryRun)
	return err
}

var dryRun = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}

func (s secretStore) save(ctx context.Context, backup *Backup, options metav1.CreateOptions) (string, error) {
	if backup.Err != nil || backup.Objects == 0 {
		return "", backup.Err
	}
	crd := strings.TrimRight(backup.CRD[:min(len(backup.CRD), maxCRDInName)], ".-")
	head := newSecret(backup, "backup-"+crd+"-"+backup.ID(), typeHead, nil)
	head.Annotations[annotationObjects] = strconv.Itoa(backup.Objects)

	// A dry run tells whether the head exists, without the right to read it.
	_, err := s.client.Create(ctx, head, dryRun)
	if err == nil {
		err = s.create(ctx, head, backup, options)
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return "", fmt.Errorf("creating a Secret: %w", err)
	}
	return head.Name, nil
}

func (s secretStore) create(ctx context.Context, head *corev1.Secret, backup *Backup, options metav1.CreateOptions) error {
	pieces := backup.gzipped()
	var parts []string
	for _, piece := range pieces[1:] {
		part := newSecret(backup, partName(head.Name, piece), typePart, piece)
		if _, err := s.client.Create(ctx, part, options); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
		parts = append(parts, part.Name)
	}
	head.Data = map[string][]byte{keyPiece: pieces[0], keyParts: []byte(strings.Join(parts, "\n"))}
	_, err := s.client.Create(ctx, head, options)
	return err
}

func newSecret(backup *Backup, name string, secretType corev1.SecretType, piece []byte) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name:        name,
			Labels:      map[string]string{labelID: backup.ID()},
			Annotations: map[string]string{annotationCRD: backup.CRD},
		},
		Type:      secretType,
		Immutable: new(true),
		Data:      map[string][]byte{keyPiece: piece},
	}
}

func partName(head string, piece []byte) string {
	sum := sha256.Sum256(piece)
	return fmt.Sprintf("%s-%x", head, sum[:8])
}
