// Package commands tests the commands and the Go library that need no manager.
package commands

import (
	"testing"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

func TestMain(m *testing.M) { world.Main(m) }
