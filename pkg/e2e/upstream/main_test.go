// Package upstream takes the CRDs of real projects through their releases.
package upstream

import (
	"testing"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

func TestMain(m *testing.M) { world.SlowMain(m) }
