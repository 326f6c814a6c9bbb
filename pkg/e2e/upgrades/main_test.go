// Package upgrades tests what an update does to a CRD's schema, versions and stored objects.
package upgrades

import (
	"testing"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

func TestMain(m *testing.M) { world.Main(m) }
