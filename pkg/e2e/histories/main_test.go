// Package histories takes generated CRDs through their releases, and judges by what clients wrote.
package histories

import (
	"testing"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

func TestMain(m *testing.M) { world.SlowMain(m) }
