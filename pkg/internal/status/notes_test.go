package status_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/status"
)

func TestNotes(t *testing.T) {
	var many []string
	for i := range 55 {
		many = append(many, fmt.Sprintf("g%02d.io", i))
	}
	for _, test := range []struct {
		name  string
		notes []v1alpha1.Note
		count int
		// The rest describe the last note.
		reason, subject, message string
	}{
		{"sorted, and each once", status.RetiredNotes([]string{"b.io", "a.io", "b.io"}), 2, v1alpha1.NoteRetired, "b.io",
			`"crd-manager release b.io"`},
		{"as many as fit", status.ForbiddenNotes("mine", many[:50]), 50, v1alpha1.NoteObjectsForbidden, "g49.io", "crd-manager rbac --policy"},
		{"the rest in one", status.ForbiddenNotes("mine", many), 51, v1alpha1.NoteObjectsForbidden, "",
			"The same holds for g50.io, g51.io, g52.io and 2 more."},
	} {
		require.Len(t, test.notes, test.count, test.name)
		last := test.notes[test.count-1]
		assert.Equal(t, test.reason, last.Reason, test.name)
		assert.Equal(t, test.subject, last.Subject, test.name)
		assert.Contains(t, last.Message, test.message, test.name)
	}
	assert.Empty(t, status.RetiredNotes(nil))
}
