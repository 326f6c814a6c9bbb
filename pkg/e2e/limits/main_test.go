// Package limits tests CRDs, objects and policies that are as large as an API server takes, or larger.
package limits

import (
	"testing"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

func TestMain(m *testing.M) { world.SlowMain(m) }
