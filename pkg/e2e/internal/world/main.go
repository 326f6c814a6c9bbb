// Package world gives each test its own part of a real cluster, and the built binary to run against it.
// A package of tests calls Main from its TestMain.
package world

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
)

var (
	// Binary is the crd-manager under test.
	Binary string
	// fastBinary has no race detector, which is ten times slower on CRDs of megabytes.
	fastBinary = func() (string, error) { return Binary, nil }
)

// Main is Run for a package that has nothing of its own to clean up.
func Main(m *testing.M) { os.Exit(Run(m)) }

// Run runs a package's tests, and fails if a manager among them broke the promise in promise.go.
func Run(m interface{ Run() int }) (exitCode int) {
	code, err := runTests(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return code
}

// SlowMain is Main for a package whose single steps take minutes on two cores.
func SlowMain(m *testing.M) {
	Patience *= 8
	Main(m)
}

func runTests(m interface{ Run() int }) (int, error) {
	dir, err := os.MkdirTemp("", "crd-manager-e2e-")
	if err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := findBinary(dir); err != nil {
		return 0, err
	}
	code := m.Run()
	for _, cluster := range sharedClusters.all {
		err = errors.Join(err, cluster.stop())
	}
	return code, errors.Join(err, promise.result(dir))
}

// findBinary builds the program unless one is named. The Makefile names one, so that it is linked
// once for all packages. Naming another release's shows whether a test would have caught its fault.
func findBinary(dir string) (err error) {
	if len(BuildFlags()) > 0 {
		fastBinary = sync.OnceValues(func() (string, error) { return testcluster.Build(dir, "crd-manager-fast", ".") })
	}
	if Binary = os.Getenv("CRD_MANAGER_TEST_BINARY"); Binary == "" {
		Binary, err = testcluster.Build(dir, "crd-manager", ".", BuildFlags()...)
	}
	return err
}

// BuildFlags give a program the race detector if the tests have it.
func BuildFlags() []string {
	info, _ := debug.ReadBuildInfo()
	if slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return []string{"-race"}
	}
	return nil
}

// Upstream returns a path in the folder of real CRDs, or skips the test.
func Upstream(t *testing.T, parts ...string) string {
	t.Helper()
	root := os.Getenv("CRD_MANAGER_TEST_CRDS")
	if root == "" {
		t.Skip("needs real upstream CRDs: set CRD_MANAGER_TEST_CRDS to their folder")
	}
	path := filepath.Join(append([]string{root}, parts...)...)
	_, err := os.Stat(path)
	require.NoError(t, err)
	return path
}

// Setting reads a number by which a make target lengthens a test.
func Setting(t *testing.T, variable string, byDefault int) int {
	t.Helper()
	if os.Getenv(variable) == "" {
		return byDefault
	}
	value, err := strconv.Atoi(os.Getenv(variable))
	require.NoError(t, err, variable)
	return value
}
