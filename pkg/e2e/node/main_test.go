// Package node tests the charts in real pods, with real Helm. docs/test-node.md describes it.
package node

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testnode"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

var (
	// images is the folder from which every node imports its images.
	images string
	// machineBefore is from before the first image was built.
	machineBefore settings
)

func TestMain(m *testing.M) {
	switch {
	case os.Getenv("TEST_NODE") == "":
		fmt.Println(`SKIP: the tests in real pods need Linux and root: run "make test-node"`)
	case os.Getenv(ownerVariable) != "":
		exitOn(ownSandbox())
	default:
		exitOn(testnode.Check())
		finish, err := prepare()
		exitOn(err)
		world.Patience *= 2 // several nodes may share two cores
		code := world.Run(suite{m})
		exitOn(finish())
		os.Exit(code)
	}
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// prepare builds the images. finish removes the temporary files, and checks that the machine is as it was.
func prepare() (finish func() error, err error) {
	machineBefore, err = readSettings()
	if err != nil {
		return nil, err
	}
	dir, remove, err := testnode.TempDir()
	if err != nil {
		return nil, err
	}
	images, err = filepath.Abs(cmp.Or(os.Getenv("NODE_IMAGES"), filepath.Join(dir, "images")))
	if err != nil {
		return nil, err
	}
	// Every other temporary file goes into that folder, so that an interrupt leaves none.
	err = errors.Join(os.Setenv("TMPDIR", dir), os.Setenv("CRD_MANAGER_TEST_BINARY", testnode.ManagerProgram(images)))
	if err != nil {
		return nil, err
	}
	finish = func() error { return errors.Join(remove(), machineBefore.changes()) }
	return finish, testnode.BuildImages(images)
}

// suite stops the shared node, whose statuses are judged once the tests have run.
type suite struct{ *testing.M }

func (s suite) Run() int {
	code := s.M.Run()
	if err := stopSharedNode(); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		return 1
	}
	return code
}
