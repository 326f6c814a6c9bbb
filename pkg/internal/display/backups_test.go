package display_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/backup"
	"github.com/crd-manager/crd-manager/pkg/internal/display"
)

func TestBackups(t *testing.T) {
	assert.Contains(t, render(display.Backups{Namespace: "shop"}), "There is no backup in the namespace shop.")

	text := render(display.Backups{Namespace: "shop", Backups: []backup.Saved{{
		Name: "backup-a", ID: "3f9a", Objects: 1000, Secrets: 2,
		Created: metav1.NewTime(time.Now().Add(-90 * time.Minute)),
	}}})
	assert.Subset(t, cells(t, text, "NAME", "backup-a"),
		map[string]string{"ID": "3f9a", "OBJECTS": "1000", "SECRETS": "2", "AGE": "90m"})
	assert.Regexp(t, "(?s)^NAMESPACE .*\nshop +backup-a ",
		render(display.Backups{Backups: []backup.Saved{{Namespace: "shop", Name: "backup-a"}}}))
}
