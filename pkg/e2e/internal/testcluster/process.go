package testcluster

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// Build compiles a main package of the product's module into dir, and returns the program's path.
func Build(dir, name, pkg string, flags ...string) (string, error) {
	return BuildIn(".", dir, name, pkg, flags...)
}

// BuildIn is Build for the module in a folder of this checkout.
func BuildIn(module, dir, name, pkg string, flags ...string) (string, error) {
	path := filepath.Join(dir, name)
	cmd := exec.CommandContext(context.Background(), "go", slices.Concat([]string{"build", "-o", path}, flags, []string{pkg})...)
	cmd.Dir = filepath.Join(Root(), module)
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", pkg, err, output)
	}
	return path, nil
}

// Command prepares a program that can see no cluster but the one in kubeconfig.
func Command(ctx context.Context, kubeconfig, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "KUBERNETES_") || strings.HasPrefix(variable, "CRD_MANAGER_")
	})
	cmd.Env = append(cmd.Env, "KUBECONFIG="+kubeconfig, "KUBECACHEDIR="+kubeconfig+".cache", "GORACE=atexit_sleep_ms=0")
	return cmd
}

// Process is a running program whose output is kept.
type Process struct {
	cmd    *exec.Cmd
	exited chan struct{}
	mutex  sync.Mutex
	output bytes.Buffer
}

// StartProcess starts the command.
func StartProcess(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = p, p
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // Wait gives the exit code
	}()
	return p, nil
}

// Write takes the program's output.
func (p *Process) Write(data []byte) (int, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.output.Write(data)
}

// Output is all that the program has printed.
func (p *Process) Output() string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.output.String()
}

var listenField = regexp.MustCompile(`listen(?:=|":)"([^"]+)"`)

// Address is where a manager listens, or empty until it has said so.
func (p *Process) Address() string {
	if match := listenField.FindStringSubmatch(p.Output()); match != nil {
		return match[1]
	}
	return ""
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal does nothing to a process that has exited.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Wait returns the exit code, which is -1 after a kill.
func (p *Process) Wait() int {
	<-p.exited
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM and returns the exit code.
func (p *Process) Stop() int {
	p.Signal(syscall.SIGCONT)
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill ends the process with no chance to clean up.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	p.Wait()
}

// PeakMiB is the process's highest resident size so far. It needs Linux.
func (p *Process) PeakMiB() (float64, error) { return p.statusMiB("VmHWM") }

// ResidentMiB is its resident size now.
func (p *Process) ResidentMiB() (float64, error) { return p.statusMiB("VmRSS") }

func (p *Process) statusMiB(key string) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if err != nil {
		return 0, err
	}
	match := regexp.MustCompile(key + `:\s*(\d+)`).FindSubmatch(status)
	if match == nil {
		return 0, fmt.Errorf("process %d has ended", p.PID())
	}
	kiB, err := strconv.ParseFloat(string(match[1]), 64)
	return kiB / 1024, err
}
