// Package gates tests what operators wait on.
package gates

import (
	"testing"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

func TestMain(m *testing.M) { world.Main(m) }
