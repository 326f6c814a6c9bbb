package testnode

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
)

// It tries again, since a sandbox or a compiler may go on writing for a moment.
const removeAtEndOfInput = `cat; for _ in $(seq 60); do rm -rf "$0" 2>/dev/null && exit; sleep 1; done; exit 1`

// TempDir makes a folder that goes when remove is called, or when this process ends in any way.
func TempDir() (dir string, remove func() error, err error) {
	dir, err = os.MkdirTemp("", "crd-manager-test-")
	if err != nil {
		return "", nil, err
	}
	cleaner, input, err := startCleaner(exec.CommandContext(context.Background(), "sh", "-c", removeAtEndOfInput, dir))
	if err != nil {
		return "", nil, errors.Join(err, os.Remove(dir))
	}
	return dir, func() error {
		_ = input.Close() // fails only if the cleaner has ended already
		if cleaner.Wait() != 0 {
			return fmt.Errorf("cannot remove %s", dir)
		}
		return nil
	}, nil
}
