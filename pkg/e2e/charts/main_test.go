// Package charts tests the charts with real Helm.
package charts

import (
	"testing"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

func TestMain(m *testing.M) { world.Main(m) }
