package backup

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
)

const widgets = "widgets.example.com"

// backupOf has an object for each note. Its ID depends on the CRD and the number of notes alone.
func backupOf(crd string, notes ...string) *Backup {
	b := New(crd, "uid", crd)
	for i, note := range notes {
		b.Add(nil, map[string]any{
			"apiVersion": "example.com/v1", "kind": "Widget", "metadata": map[string]any{"name": fmt.Sprint("o-", i)},
			"spec": map[string]any{"note": note},
		})
	}
	return b
}

// noise is text that gzips to a little over two pieces.
func noise(seed byte) string {
	data := make([]byte, 2*pieceBytes)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return base64.StdEncoding.EncodeToString(data)
}

func save(t *testing.T, store Store, b *Backup) string {
	t.Helper()
	where, err := store.Save(t.Context(), b)
	require.NoError(t, err)
	return where
}

func contentOf(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func notesIn(t *testing.T, text string) (notes []string) {
	t.Helper()
	list, err := AsList([]byte(text))
	require.NoError(t, err)
	for _, item := range list.Items {
		var object struct{ Spec struct{ Note string } }
		require.NoError(t, json.Unmarshal(item.Raw, &object))
		notes = append(notes, object.Spec.Note)
	}
	return notes
}

func TestFileHoldsEachBackupOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "backup.yaml")
	store := NewFile(path)
	// The last note looks like the end of the next backup, and ends in lines that must not grow.
	notes := []string{"a\n---\nb", "\n# End of backup " + backupOf("0."+widgets, "").ID() + "\n\n"}
	assert.Equal(t, path, save(t, store, backupOf(widgets, notes...)))
	var saving sync.WaitGroup
	for i := range 16 {
		saving.Go(func() {
			_, err := store.Save(t.Context(), backupOf(fmt.Sprint(i/2, ".", widgets), fmt.Sprint(i/2)))
			assert.NoError(t, err)
		})
	}
	saving.Wait()
	assert.Equal(t, path, save(t, NewFile(path), backupOf(widgets, "changed", "since")))
	assert.ElementsMatch(t, append(notes, strings.Fields("0 1 2 3 4 5 6 7")...), notesIn(t, contentOf(t, path)))
}

func TestFileKeepsWhatWasThereAndIsPrivate(t *testing.T) {
	const before = "spec: {note: mine}"
	fresh, used := filepath.Join(t.TempDir(), "fresh"), filepath.Join(t.TempDir(), "used")
	require.NoError(t, os.WriteFile(used, []byte(before), 0o644))
	for _, path := range []string{fresh, used} {
		save(t, NewFile(path), backupOf(widgets, "saved"))
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode())
	}
	assert.True(t, strings.HasPrefix(contentOf(t, used), before+"\n"))
	assert.Equal(t, []string{"mine", "saved"}, notesIn(t, contentOf(t, used)))
}

func TestFileThatWasCutShortIsWrittenAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "backup.yaml")
	save(t, NewFile(path), backupOf(widgets, "first", "second"))
	require.NoError(t, os.Truncate(path, int64(strings.LastIndex(contentOf(t, path), "---"))))
	save(t, NewFile(path), backupOf(widgets, "first", "second"))
	assert.Equal(t, []string{"first", "first", "second"}, notesIn(t, contentOf(t, path)))
}

func TestFileThatCannotBeWritten(t *testing.T) {
	for _, path := range []string{t.TempDir(), filepath.Join(t.TempDir(), "missing", "backup.yaml")} {
		_, err := NewFile(path).Save(t.Context(), backupOf(widgets, "a"))
		require.ErrorContains(t, err, path)
	}
}

func TestEmptyAndIncompleteBackupsAreNotSaved(t *testing.T) {
	path, server := filepath.Join(t.TempDir(), "backup.yaml"), newSecretServer()
	incomplete := backupOf(widgets, "a")
	incomplete.Err = ErrTooLarge
	for _, store := range []Store{NewFile(path), NewSecrets(server)} {
		assert.Empty(t, save(t, store, backupOf(widgets)))
		_, err := store.Save(t.Context(), incomplete)
		require.ErrorIs(t, err, ErrTooLarge)
	}
	assert.NoFileExists(t, path)
	assert.Empty(t, server.stored)
}

// secretServer stands in for the API server, since client-go's fake ignores dry runs and limits.
type secretServer struct {
	coreclient.SecretInterface
	stored map[string]*corev1.Secret
	quota  int
}

var errQuota = errors.New("exceeded quota")

func newSecretServer() *secretServer {
	return &secretServer{stored: map[string]*corev1.Secret{}, quota: 100}
}

func (s *secretServer) Create(_ context.Context, secret *corev1.Secret, options metav1.CreateOptions) (*corev1.Secret, error) {
	switch {
	case len(validation.IsDNS1123Subdomain(secret.Name)) > 0, len(secret.Data[keyPiece])+len(secret.Data[keyParts]) > corev1.MaxSecretSize:
		return nil, apierrors.NewBadRequest("invalid Secret " + secret.Name)
	case s.stored[secret.Name] != nil:
		return nil, apierrors.NewAlreadyExists(corev1.Resource("secrets"), secret.Name)
	case len(s.stored) >= s.quota:
		return nil, errQuota
	case len(options.DryRun) == 0:
		s.stored[secret.Name] = secret.DeepCopy()
	}
	return secret, nil
}

func (s *secretServer) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.Secret, error) {
	if s.stored[name] == nil {
		return nil, apierrors.NewNotFound(corev1.Resource("secrets"), name)
	}
	return s.stored[name].DeepCopy(), nil
}

func (s *secretServer) names() []string { return slices.Collect(maps.Keys(s.stored)) }

func (s *secretServer) requireHolds(t *testing.T, name string, b *Backup) {
	t.Helper()
	text, err := Read(t.Context(), s, name)
	require.NoError(t, err)
	require.True(t, slices.Equal(textOf(t, b), text), "the backup reads back changed") // too long to print
}

func TestSecretsAreSplitAndSavedOnce(t *testing.T) {
	// The second name is as long as can be, and is cut at a dot.
	for _, crd := range []string{widgets, strings.Repeat("abcdefghi.", 25) + "com"} {
		server, b := newSecretServer(), backupOf(crd, noise(1))
		name := save(t, NewSecrets(server), b)
		assert.Equal(t, name, save(t, NewSecrets(server), backupOf(crd, noise(2))))
		assert.Len(t, server.names(), 3)
		server.requireHolds(t, name, b)
	}
}

func TestInterruptedSecretsNeverLookWhole(t *testing.T) {
	for seed, secrets := range map[byte]int{1: 3, 2: 5} { // the same objects again, or changed ones
		server, first := newSecretServer(), backupOf(widgets, noise(1))
		server.quota = 2
		_, err := NewSecrets(server).Save(t.Context(), first)
		require.ErrorIs(t, err, errQuota)
		_, err = Read(t.Context(), server, "backup-"+widgets+"-"+first.ID())
		require.ErrorContains(t, err, "there is no backup")

		server.quota = 100
		second := backupOf(widgets, noise(seed))
		server.requireHolds(t, save(t, NewSecrets(server), second), second)
		assert.Len(t, server.names(), secrets)
	}
}

func TestReadRefusesADamagedBackup(t *testing.T) {
	b := backupOf(widgets, noise(1))
	for name, c := range map[string]struct {
		damage func(server *secretServer, head, part *corev1.Secret)
		want   string
	}{
		"missing part":  {func(s *secretServer, _, part *corev1.Secret) { delete(s.stored, part.Name) }, "is missing"},
		"changed part":  {func(_ *secretServer, _, part *corev1.Secret) { part.Data[keyPiece][99]++ }, "does not hold what was saved"},
		"changed head":  {func(_ *secretServer, head, _ *corev1.Secret) { head.Data[keyPiece][9999]++ }, "is damaged"},
		"no part named": {func(_ *secretServer, head, _ *corev1.Secret) { delete(head.Data, keyParts) }, "is damaged"},
		"another type":  {func(_ *secretServer, head, _ *corev1.Secret) { head.Type = corev1.SecretTypeOpaque }, "is not a backup"},
	} {
		t.Run(name, func(t *testing.T) {
			server := newSecretServer()
			head := server.stored[save(t, NewSecrets(server), b)]
			c.damage(server, head, server.stored[strings.Fields(string(head.Data[keyParts]))[0]])
			text, err := Read(t.Context(), server, head.Name)
			require.ErrorContains(t, err, c.want)
			assert.Empty(t, text)
		})
	}
}
