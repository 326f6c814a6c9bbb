package node

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testnode"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

// TestMain compares the machine's settings once more, when every node has stopped.
func TestNodeIsShutOffFromTheMachine(t *testing.T) {
	w := shared(t, "helm4")
	w.deployBundle(w.managerChart(), w.Widget(world.Size))
	require.NoError(t, machineBefore.changes(), "while a pod runs")
	inside := func(command ...string) string {
		output, err := w.node.Run(command...)
		require.NoError(t, err)
		return output
	}

	for _, kind := range []string{"cgroup", "ipc", "mnt", "net", "pid", "uts"} {
		ours, err := os.Readlink("/proc/self/ns/" + kind)
		require.NoError(t, err)
		assert.NotEqual(t, ours+"\n", inside("readlink", "/proc/self/ns/"+kind))
	}
	for route := range strings.Lines(inside("ip", "route")) {
		assert.Regexp(t, `^10\.(42|43|99)\.0\.0/\d+ dev (cni0|node0) `, route)
	}
	for link := range strings.Lines(inside("ip", "-oneline", "link", "show", "up")) {
		assert.Regexp(t, `^\d+: (lo|node0|cni0|veth\w+@\w+):`, link)
	}
	// The test asks whether it could write, and does not try.
	paths := []string{t.TempDir(), testcluster.Root(), "/etc", "/proc/sys/vm/swappiness", "/sys/kernel", "/run/node"}
	writable := inside(append([]string{"sh", "-c", `for path; do [ ! -w "$path" ] || echo "$path"; done`, "sh"}, paths...)...)
	assert.Equal(t, "/run/node\n", writable)
}

func TestAChangeOfTheMachineIsNoticed(t *testing.T) {
	for _, name := range []string{"/proc/sys/vm/overcommit_memory", "/proc/sys/net/ipv4/ip_forward", "cgroups of pods"} {
		require.Contains(t, machineBefore, name)
		other := settings{name: "another value"}
		assert.ErrorContains(t, other.changes(), name)
	}
}

func TestNodeStandsInForK3s(t *testing.T) {
	w := shared(t, "helm4")
	version, err := w.Contact(w.Ctx)
	require.NoError(t, err)
	assert.Contains(t, version, "+k3s")
	w.Install("other", w.Widget(world.Size))
	var writers []string
	for _, entry := range w.CRD(w.Widgets).ManagedFields {
		writers = append(writers, entry.Manager)
	}
	assert.ElementsMatch(t, []string{"other", "k3s"}, writers)
}

// ownerVariable makes the test program run ownSandbox instead of the tests.
const ownerVariable = "TEST_NODE_OWNER"

// ownSandbox starts what a run of the tests starts, prints the folders, and fails at the end of its input.
func ownSandbox() error {
	dir, _, err := testnode.TempDir()
	if err != nil {
		return err
	}
	sandbox, err := testnode.StartSandbox()
	if err != nil {
		return err
	}
	// Like a container, this has a cgroup of its own, and does not end when asked.
	_, err = sandbox.Run("sh", "-ec", `mkdir /sys/fs/cgroup/memory/pod; echo $$ >/sys/fs/cgroup/memory/pod/tasks; `+
		`trap '' TERM HUP; sleep 600 &`)
	if err != nil {
		return err
	}
	fmt.Println(dir, sandbox.Dir)
	_, _ = io.ReadAll(os.Stdin) // any end will do
	return io.EOF
}

func TestNothingOutlivesTheTests(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(group int, input io.Closer) error{
		"a failure": func(_ int, input io.Closer) error { return input.Close() },
		"Ctrl-C":    func(group int, _ io.Closer) error { return syscall.Kill(-group, syscall.SIGINT) },
		"kill -9":   func(group int, _ io.Closer) error { return syscall.Kill(-group, syscall.SIGKILL) },
	} {
		t.Run(name, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), os.Args[0])
			cmd.Env = append(os.Environ(), ownerVariable+"=1")
			cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			input, err := cmd.StdinPipe()
			require.NoError(t, err)
			owner, err := testcluster.StartProcess(cmd)
			require.NoError(t, err)
			require.Eventually(t, func() bool { return strings.HasSuffix(owner.Output(), "\n") }, world.Patience, world.Tick)
			dirs := strings.Fields(owner.Output())
			require.Len(t, dirs, 2, owner.Output())
			require.ErrorContains(t, tracesOf(dirs[1]), "/sys/fs/cgroup/memory")

			require.NoError(t, end(owner.PID(), input))
			assert.NotZero(t, owner.Wait())
			require.EventuallyWithT(t, func(c *assert.CollectT) {
				assert.NoError(c, tracesOf(dirs[0]))
				assert.NoError(c, tracesOf(dirs[1]))
			}, world.Patience, world.Tick)
		})
	}
}
