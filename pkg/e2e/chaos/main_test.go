// Package chaos checks the five promises under injected faults.
package chaos

import (
	"testing"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

func TestMain(m *testing.M) { world.SlowMain(m) }
