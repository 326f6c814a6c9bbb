package helm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
)

// Program is the person's own Helm.
type Program struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// ExitError is a run of Helm that failed. Helm has said why.
type ExitError struct {
	Code int
	// Stderr is set if that was not shown.
	Stderr string
}

func (e ExitError) Error() string { return fmt.Sprint("Helm ended with the exit code ", e.Code) }

// Run shows Helm's output as it comes.
func (p Program) Run(ctx context.Context, args ...string) error {
	// Helm names itself to a plugin in HELM_BIN.
	name := cmp.Or(os.Getenv("HELM_BIN"), "helm")
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = p.Stdin, p.Stdout, p.Stderr
	// A Helm that is killed leaves its release pending. One that is interrupted marks it as failed.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	err := cmd.Run()
	if exit, hasRun := errors.AsType[*exec.ExitError](err); hasRun {
		return ExitError{Code: max(exit.ExitCode(), 1)}
	}
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("cannot run Helm; put it on the PATH, or name it in HELM_BIN: %w", err)
	}
	return err
}

// Output returns what Helm prints, and shows nothing.
func (Program) Output(ctx context.Context, args ...string) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	err := Program{Stdout: &stdout, Stderr: &stderr}.Run(ctx, args...)
	if exit, hasRun := errors.AsType[ExitError](err); hasRun {
		return nil, ExitError{Code: exit.Code, Stderr: stderr.String()}
	}
	return stdout.Bytes(), err
}
