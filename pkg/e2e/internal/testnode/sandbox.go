package testnode

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
)

// NamePrefix begins the name of every sandbox's folder and cgroups.
const NamePrefix = "crd-manager-node-"

const startTimeout = 2 * time.Minute

// Sandbox is a set of namespaces and cgroups, in which the machine is read-only and no route leads out.
// It ends with this process at the latest. scripts/node has the details.
type Sandbox struct {
	// Dir is the one folder that can be written inside, where it is /run/node and the working directory.
	Dir string

	script   *testcluster.Process
	commands io.WriteCloser
	runs     atomic.Int32
}

// StartSandbox returns when programs can be run inside.
func StartSandbox() (*Sandbox, error) {
	containers, err := testcluster.Tool("containers")
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", NamePrefix)
	if err != nil {
		return nil, err
	}
	s := &Sandbox{Dir: dir}
	cmd := exec.CommandContext(context.Background(), filepath.Join(testcluster.Root(), "scripts/node/sandbox.sh"), dir)
	cmd.Env = []string{
		"PATH=" + containers + "/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LD_LIBRARY_PATH=" + containers + "/lib",
		"GOGC=" + os.Getenv("GOGC"),
	}
	s.script, s.commands, err = startCleaner(cmd)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	_, err = s.Run("true")
	if err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

// startCleaner starts a command that cleans up once its input is closed, as it is when this process ends.
func startCleaner(cmd *exec.Cmd) (*testcluster.Process, io.WriteCloser, error) {
	// In a session of its own, Ctrl-C does not stop it halfway.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	process, err := testcluster.StartProcess(cmd)
	return process, input, err
}

// Stop returns when the sandbox's processes, cgroups and folder are gone.
func (s *Sandbox) Stop() error {
	_ = s.commands.Close() // fails only if the script has ended already
	if s.script.Wait() != 0 {
		return fmt.Errorf("removing the sandbox %s: %s", s.Dir, s.script.Output())
	}
	return nil
}

// Launch starts a program inside, and does not wait for it. Its output goes to the log of that name.
func (s *Sandbox) Launch(name string, command ...string) error {
	_, err := fmt.Fprintf(s.commands, "%s\t%s\n", name, strings.Join(command, "\t"))
	if err != nil {
		return fmt.Errorf("the sandbox has ended: %s", s.script.Output())
	}
	return nil
}

// Run runs a program inside, and returns its output.
func (s *Sandbox) Run(command ...string) (string, error) {
	name := fmt.Sprint("run-", s.runs.Add(1))
	err := s.Launch(name, command...)
	if err != nil {
		return "", err
	}
	err = s.await(command[0], func(context.Context) (bool, error) { return s.exitCode(name) != "", nil })
	if err != nil {
		return "", err
	}
	output := s.log(name)
	if code := s.exitCode(name); code != "0" {
		return output, fmt.Errorf("%s: exit code %s: %s", strings.Join(command, " "), code, output)
	}
	return output, nil
}

func (s *Sandbox) log(name string) string {
	output, _ := os.ReadFile(filepath.Join(s.Dir, "log", name)) // missing until the program starts
	return string(output)
}

// exitCode is empty while the program runs.
func (s *Sandbox) exitCode(name string) string { return strings.TrimSpace(s.log(name + ".exit")) }

func (s *Sandbox) await(what string, done wait.ConditionWithContextFunc) error {
	check := func(ctx context.Context) (bool, error) {
		if s.script.Exited() {
			return false, fmt.Errorf("the sandbox has ended: %s", s.script.Output())
		}
		return done(ctx)
	}
	err := wait.PollUntilContextTimeout(context.Background(), 50*time.Millisecond, startTimeout, true, check)
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}
