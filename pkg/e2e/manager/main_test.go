// Package manager tests the controller: its start, its sources, its cost, and how it meets refusals.
package manager

import (
	"testing"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

func TestMain(m *testing.M) { world.Main(m) }
