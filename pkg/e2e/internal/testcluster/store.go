package testcluster

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/crd-manager/crd-manager/pkg/internal/kube"
)

// Store is what the API server keeps its objects in.
type Store int

// The stores. Both are built from the modules pinned in scripts/controlplane.
const (
	Etcd Store = iota
	// Kine is etcd's API on SQLite, as in k3s.
	Kine
)

// startStore returns the store's address, and leaves it for Stop to end.
func (c *Cluster) startStore() (*url.URL, error) {
	if c.options.Store == Kine {
		return c.startKine()
	}
	program, err := Tool("etcd")
	if err != nil {
		return nil, err
	}
	c.etcd = &envtest.Etcd{Path: program, DataDir: filepath.Join(c.Dir, "etcd"), StartTimeout: startTimeout}
	c.stopStore = c.etcd.Stop
	if err := c.etcd.Start(); err != nil {
		return nil, fmt.Errorf("starting %s: %w", program, err)
	}
	return c.etcd.URL, nil
}

// Snapshot starts another etcd from a copy of this one's data, with an API server of its own. It
// returns the clients for that, which take this cluster's credentials. Stop ends both.
func (c *Cluster) Snapshot() (*Cluster, error) {
	dir, err := os.MkdirTemp(c.Dir, "snapshot-")
	if err != nil {
		return nil, err
	}
	if err := c.etcd.Stop(); err != nil {
		return nil, err
	}
	if err := errors.Join(os.CopyFS(dir, os.DirFS(c.etcd.DataDir)), c.etcd.Start()); err != nil {
		return nil, err
	}
	etcd, stopOthers := &envtest.Etcd{Path: c.etcd.Path, DataDir: dir, StartTimeout: startTimeout}, c.stopStore
	c.stopStore = func() error { return errors.Join(etcd.Stop(), stopOthers()) }
	if err := etcd.Start(); err != nil {
		return nil, err
	}
	config, err := c.addAPIServer(etcd.URL)
	if err != nil {
		return nil, err
	}
	snapshot := &Cluster{Dir: c.Dir, options: c.options}
	if snapshot.Clients, err = kube.New(config); err != nil {
		return nil, err
	}
	snapshot.Kube, err = kubernetes.NewForConfig(snapshot.Config)
	return snapshot, err
}

var kineAddress = regexp.MustCompile(`Kine available at (http://127\.0\.0\.1:\d+)\D`)

func (c *Cluster) startKine() (*url.URL, error) {
	program, err := Tool("kine")
	if err != nil {
		return nil, err
	}
	// By default kine listens on every interface, for clients and for metrics.
	args := []string{"--listen-address=127.0.0.1:0", "--metrics-bind-address=0"}
	if c.options.CompactEvery > 0 {
		args = append(args, "--compact-min-retain=100") // or it keeps the last 1,000 revisions
	}
	cmd := exec.CommandContext(context.Background(), program, args...)
	// With no KINE_ variable to say otherwise, it keeps an SQLite database in its working directory.
	cmd.Dir, cmd.Env = c.Dir, []string{"TMPDIR=" + c.Dir}
	kine, err := StartProcess(cmd)
	if err != nil {
		return nil, err
	}
	c.stopStore = func() error {
		kine.Kill() // its database is thrown away
		return nil
	}
	var match []string
	err = wait.PollUntilContextTimeout(context.Background(), 10*time.Millisecond, startTimeout, true, func(context.Context) (bool, error) {
		if kine.Exited() {
			return false, errors.New("it has exited")
		}
		match = kineAddress.FindStringSubmatch(kine.Output())
		return match != nil, nil
	})
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w\n%s", program, err, kine.Output())
	}
	return url.Parse(match[1])
}
