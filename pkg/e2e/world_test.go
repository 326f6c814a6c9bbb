package e2e

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
)

const (
	tick = 40 * time.Millisecond
	// defaultRevision is that of every manager for which a test names none.
	defaultRevision = "r0"
)

// Only a failing test waits this long. PATIENCE=20s makes it fail sooner.
var patience = func() time.Duration {
	if given, err := time.ParseDuration(os.Getenv("PATIENCE")); err == nil {
		return given
	}
	return 10 * time.Minute
}()

var worlds atomic.Int32

// world is one test's part of a cluster. Its name is that of its manager, policy, user and namespace.
type world struct {
	*testcluster.Cluster
	t   *testing.T
	ctx context.Context

	name string
	// widgets is a CRD name in an API group that is this test's alone.
	widgets string
	// kubeconfig is what the manager and the commands run under.
	kubeconfig string
	// program is the crd-manager that they are.
	program  string
	bundles  string
	releases int
}

// shared gives a test a world on a cluster that it shares with others.
func shared(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	return newWorld(t, joinSharedCluster(t))
}

// fresh gives a test an empty cluster of its own.
func fresh(t *testing.T, options testcluster.Options) *world {
	t.Helper()
	t.Parallel()
	return alone(t, options)
}

// alone is fresh without t.Parallel.
func alone(t *testing.T, options testcluster.Options) *world {
	t.Helper()
	cluster, err := testcluster.Start(options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, cluster.Stop()) })
	t.Cleanup(promise.watch(cluster))
	return newWorld(t, cluster)
}

// freshForRealCRDs is fresh, for a test that spends its time on large schemas.
func freshForRealCRDs(t *testing.T) *world {
	t.Helper()
	return fresh(t, testcluster.Options{}).withFastBinary()
}

func (w *world) withFastBinary() *world {
	w.t.Helper()
	var err error
	w.program, err = fastBinary()
	require.NoError(w.t, err)
	return w
}

func newWorld(t *testing.T, cluster *testcluster.Cluster) *world {
	t.Helper()
	w := &world{Cluster: cluster, t: t, ctx: t.Context(), name: fmt.Sprintf("w%03d", worlds.Add(1)), bundles: t.TempDir()}
	w.widgets, w.program = w.crdName("widgets"), binary
	promise.addWorld(w)
	var err error
	_, w.kubeconfig, err = cluster.User(w.name, "system:masters")
	require.NoError(t, err)
	w.createNamespace(w.name)
	return w
}

func (w *world) crdName(plural string) string { return plural + "." + w.name + ".example.com" }

func (w *world) serverIsAtLeast(minor string) bool {
	w.t.Helper()
	gitVersion, err := w.Contact(w.ctx)
	require.NoError(w.t, err)
	return version.MustParseGeneric(gitVersion).AtLeast(version.MustParseGeneric(minor))
}

func (w *world) createNamespace(name string) {
	w.t.Helper()
	_, err := w.Kube.CoreV1().Namespaces().Create(w.ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	require.NoError(w.t, err)
}

// eventually waits until the check's assertions hold.
func (w *world) eventually(check func(c *assert.CollectT)) {
	w.t.Helper()
	require.EventuallyWithT(w.t, check, patience, tick)
}

// start runs a program until the test ends, and shows its output if the test fails.
func (w *world) start(kubeconfig, program string, args ...string) *testcluster.Process {
	w.t.Helper()
	process, err := testcluster.StartProcess(testcluster.Command(context.Background(), kubeconfig, program, args...))
	require.NoError(w.t, err)
	w.adoptProcess(process)
	return process
}

func (w *world) adoptProcess(process *testcluster.Process) {
	w.t.Cleanup(func() {
		process.Stop()
		output := process.Output()
		assert.NotContains(w.t, output, "DATA RACE")
		assert.NotContains(w.t, output, "panic")
		if w.t.Failed() {
			w.t.Logf("output of process %d:\n%s", process.PID(), output[max(0, len(output)-6000):])
		}
	})
}

// manager runs this world's own manager.
func (w *world) manager(args ...string) *testcluster.Process {
	w.t.Helper()
	return w.defaultManager(append([]string{"--name", w.name, "--no-default-policy"}, args...)...)
}

// defaultManager runs a manager with the built-in policy.
func (w *world) defaultManager(args ...string) *testcluster.Process {
	w.t.Helper()
	args = append([]string{"run", "--listen=127.0.0.1:0", "--namespace", w.name, "--bundle-dir", w.bundles, "--revision", defaultRevision}, args...)
	process := w.start(w.kubeconfig, w.program, args...)
	promise.addManager(process, args)
	return process
}

func (w *world) awaitOutput(process *testcluster.Process, text string) {
	w.t.Helper()
	w.eventually(func(c *assert.CollectT) { assert.Contains(c, process.Output(), text) })
}

func (w *world) awaitExit(process *testcluster.Process) int {
	w.t.Helper()
	w.eventually(func(c *assert.CollectT) { assert.True(c, process.Exited()) })
	return process.Wait()
}

type outcome struct {
	stdout, stderr string
	code           int
}

func (w *world) exec(kubeconfig, stdin, program string, args ...string) outcome {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.ctx, 3*patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := testcluster.Command(ctx, kubeconfig, program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	err := cmd.Run()
	require.NotNil(w.t, cmd.ProcessState, "%v", err)
	require.NotContains(w.t, stderr.String(), "DATA RACE")
	require.NotContains(w.t, stderr.String(), "goroutine ")
	return outcome{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// cli runs a command of crd-manager and requires its exit code.
func (w *world) cli(code int, args ...string) outcome {
	w.t.Helper()
	result := w.exec(w.kubeconfig, "", w.program, args...)
	require.Equal(w.t, code, result.code, "crd-manager %v:\n%s%s", args, result.stdout, result.stderr)
	return result
}

func (w *world) kubectl(stdin string, args ...string) outcome {
	w.t.Helper()
	return w.exec(w.Kubeconfig, stdin, w.Kubectl(), args...)
}

func (o outcome) succeeds(t *testing.T) outcome {
	t.Helper()
	require.Zero(t, o.code, "%s%s", o.stdout, o.stderr)
	return o
}

// file writes a file under the bundle folder, and returns its path.
func (w *world) file(name, content string) string {
	w.t.Helper()
	path := filepath.Join(w.bundles, name)
	require.NoError(w.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(w.t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// user returns credentials with no role but the one that grant gives it.
func (w *world) user(name string) (*rest.Config, string) {
	w.t.Helper()
	config, kubeconfig, err := w.User(name)
	require.NoError(w.t, err)
	return config, kubeconfig
}

// grant gives a user one more ClusterRole, with rules in YAML.
func (w *world) grant(user, rules string) {
	w.t.Helper()
	role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{GenerateName: user + "-"}}
	require.NoError(w.t, yaml.UnmarshalStrict([]byte(rules), &role.Rules))
	role, err := w.Kube.RbacV1().ClusterRoles().Create(w.ctx, role, metav1.CreateOptions{})
	require.NoError(w.t, err)
	_, err = w.Kube.RbacV1().ClusterRoleBindings().Create(w.ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: "User", Name: user}},
	}, metav1.CreateOptions{})
	require.NoError(w.t, err)
	first := role.Rules[0]
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{Group: first.APIGroups[0], Resource: first.Resources[0], Verb: first.Verbs[0]},
	}}
	w.eventually(func(c *assert.CollectT) {
		answer, err := w.Kube.AuthorizationV1().SubjectAccessReviews().Create(w.ctx, review, metav1.CreateOptions{})
		assert.True(c, err == nil && answer.Status.Allowed)
	})
}

// requests returns a user's requests that pass the filter, from the audit log.
func (w *world) requests(user string, keep func(testcluster.Request) bool) []testcluster.Request {
	w.t.Helper()
	requests, err := w.Requests(w.ctx, user)
	require.NoError(w.t, err)
	return slices.DeleteFunc(requests, func(r testcluster.Request) bool { return !keep(r) })
}

// writes returns the manager's attempts to write, its lease aside: to the named objects, or to any.
func (w *world) writes(names ...string) []testcluster.Request {
	w.t.Helper()
	return w.requests(w.name, func(r testcluster.Request) bool {
		return r.IsWrite() && r.Resource != "leases" && (len(names) == 0 || slices.Contains(names, r.Name))
	})
}

// heartbeats returns once the manager has renewed its lease a few more times. It is how a test
// gives a running manager its chance to do what it must not.
func (w *world) heartbeats(count int) {
	w.t.Helper()
	renewals := func() int {
		return len(w.requests(w.name, func(r testcluster.Request) bool { return r.Resource == "leases" && r.Verb == "update" }))
	}
	wanted := renewals() + count
	w.eventually(func(c *assert.CollectT) { assert.GreaterOrEqual(c, renewals(), wanted) })
}
