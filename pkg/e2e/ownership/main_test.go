// Package ownership tests whose a CRD is, and how it is repaired and protected.
package ownership

import (
	"testing"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

func TestMain(m *testing.M) { world.Main(m) }
