package refusal_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
)

func TestUnreadableObjectsNameTheirVersionIfTheServerDoes(t *testing.T) {
	const named = "request to convert CR from an invalid group/version: example.com/v1"
	const unnamed = "failed to read one or more widgets.example.com from the storage"
	for message, reason := range map[string]string{
		named:   named,
		unnamed: unnamed,
		unnamed + ": StorageError: corrupt object, Code: 7: " + named + " (and 2 more)": named,
	} {
		assert.Equal(t, refusal.Refusal{Cause: refusal.Unreadable, Reason: reason}, refusal.OfMessage(message))
	}
}
