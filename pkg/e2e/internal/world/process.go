package world

import (
	"bytes"
	"context"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
)

// KeepDoing repeats work until the returned function is called, or the test ends.
func (w *World) KeepDoing(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(w.Ctx)
	var running sync.WaitGroup
	running.Go(func() { wait.UntilWithContext(ctx, work, Tick) })
	stop = func() {
		cancel()
		running.Wait()
	}
	w.T.Cleanup(stop)
	return stop
}

func (w *World) command(ctx context.Context, kubeconfig, program string, args ...string) *exec.Cmd {
	cmd := testcluster.Command(ctx, kubeconfig, program, args...)
	cmd.Env = append(cmd.Env, "CRD_MANAGER_SERVER_LAG="+w.serverLag.String())
	if program == w.Program || program == Binary {
		cmd.Dir = w.WorkDir
	}
	return cmd
}

// Start runs a program until the test ends, and shows its output if the test fails.
func (w *World) Start(kubeconfig, program string, args ...string) *testcluster.Process {
	w.T.Helper()
	process, err := testcluster.StartProcess(w.command(context.Background(), kubeconfig, program, args...))
	require.NoError(w.T, err)
	w.AdoptProcess(process)
	return process
}

func (w *World) AdoptProcess(process *testcluster.Process) {
	w.T.Cleanup(func() {
		process.Stop()
		output := process.Output()
		assert.NotContains(w.T, output, "DATA RACE")
		assert.NotContains(w.T, output, "panic")
		if w.T.Failed() {
			w.T.Logf("output of process %d:\n%s", process.PID(), output[max(0, len(output)-6000):])
		}
	})
}

// Manager runs this world's own manager.
func (w *World) Manager(args ...string) *testcluster.Process {
	w.T.Helper()
	return w.DefaultManager(append([]string{"--name", w.Name, "--no-default-policy"}, args...)...)
}

// DefaultManager runs a manager with the built-in policy. It removes at once, unless a test gives --remove-after.
func (w *World) DefaultManager(args ...string) *testcluster.Process {
	w.T.Helper()
	args = append(
		[]string{
			"run", "--listen=127.0.0.1:0", "--namespace", w.Name, "--bundle-dir", w.Bundles, "--revision", defaultRevision,
			"--remove-after=0s",
		},
		args...)
	process := w.Start(w.UserKubeconfig, w.Program, args...)
	promise.addManager(process, args)
	return process
}

func (w *World) AwaitOutput(process *testcluster.Process, text string) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) { assert.Contains(c, process.Output(), text) })
}

func (w *World) AwaitExit(process *testcluster.Process) int {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) { assert.True(c, process.Exited()) })
	return process.Wait()
}

type Outcome struct {
	Stdout, Stderr string
	Code           int
}

func (w *World) Exec(kubeconfig, stdin, program string, args ...string) Outcome {
	w.T.Helper()
	ctx, cancel := context.WithTimeout(w.Ctx, 2*Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := w.command(ctx, kubeconfig, program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	err := cmd.Run()
	require.NotNil(w.T, cmd.ProcessState, "%v", err)
	require.NotContains(w.T, stderr.String(), "DATA RACE")
	require.NotContains(w.T, stderr.String(), "goroutine ")
	return Outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// CLI runs a command of crd-manager and requires its exit code.
func (w *World) CLI(code int, args ...string) Outcome {
	w.T.Helper()
	result := w.Exec(w.UserKubeconfig, "", w.Program, args...)
	require.Equal(w.T, code, result.Code, "crd-manager %v:\n%s%s", args, result.Stdout, result.Stderr)
	return result
}

func (w *World) RunKubectl(stdin string, args ...string) Outcome {
	w.T.Helper()
	return w.Exec(w.Kubeconfig, stdin, w.Kubectl(), args...)
}

func (o Outcome) Succeeds(t *testing.T) Outcome {
	t.Helper()
	require.Zero(t, o.Code, "%s%s", o.Stdout, o.Stderr)
	return o
}
