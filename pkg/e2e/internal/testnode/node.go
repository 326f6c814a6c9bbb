// Package testnode runs a one-node cluster with a real kubelet, containerd and kube-proxy, shut off from the
// machine. Its API server stands in for k3s, as in testcluster. docs/test-node.md describes it.
package testnode

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
)

// kubernetes is the minor release that the files in config are written for.
const kubernetes = "1.34"

//go:embed config
var config embed.FS

// Options choose the kind of node.
type Options struct {
	// Images is the folder that BuildImages has filled.
	Images string
	Store  testcluster.Store
}

// Node is a running cluster. The machine reaches its API server, and nothing else of it, on loopback.
type Node struct {
	*Sandbox
	Cluster *testcluster.Cluster

	options Options
	// assets is the folder with Kubernetes' programs.
	assets          string
	authority       *authority
	api             net.Listener
	daemons         []string
	stopKeepingLogs context.CancelFunc
}

// Start returns when pods can run, and reach the API server through its Service.
func Start(options Options) (*Node, error) {
	assets, err := testcluster.Tool("controlplane", kubernetes)
	if err != nil {
		return nil, err
	}
	sandbox, err := StartSandbox()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	n := &Node{Sandbox: sandbox, options: options, assets: assets, stopKeepingLogs: cancel}
	go wait.Until(n.keepLogs, 250*time.Millisecond, ctx.Done())
	for _, step := range []func() error{
		n.writeConfig, n.writeCredentials, n.startStore, n.startAPIServer, n.startRuntime, n.startComponents,
	} {
		err = step()
		if err != nil {
			return nil, errors.Join(fmt.Errorf("starting the test node: %w\n%s", err, n.DaemonLogs()), n.Stop())
		}
	}
	return n, nil
}

// Stop returns when nothing is left of the node.
func (n *Node) Stop() error {
	n.stopKeepingLogs()
	if n.api != nil {
		_ = n.api.Close() // nothing is lost with it
	}
	return n.Sandbox.Stop()
}

// DaemonLogs returns the last lines of each of the node's own programs.
func (n *Node) DaemonLogs() string {
	var logs strings.Builder
	for _, name := range n.daemons {
		log := n.log(name)
		fmt.Fprintf(&logs, "--- %s\n%s\n", name, log[max(0, len(log)-1500):])
	}
	return logs.String()
}

// Health is an error if one of the node's own programs has exited.
func (n *Node) Health() error {
	for _, name := range n.daemons {
		if code := n.exitCode(name); code != "" {
			return fmt.Errorf("%s has exited with code %s", name, code)
		}
	}
	return nil
}

func (n *Node) writeConfig() error {
	containers, err := testcluster.Tool("containers")
	if err != nil {
		return err
	}
	return errors.Join(
		os.CopyFS(n.Dir, config),
		os.Symlink(filepath.Join(containers, "root/usr/lib/cni"), filepath.Join(n.Dir, "cni")),
		// The API server takes its program's name for the field manager of every CRD's status.
		os.Symlink(filepath.Join(n.assets, "kube-apiserver"), filepath.Join(n.Dir, testcluster.K3s().Program)),
	)
}

// writeCredentials makes one certificate, with which the API server serves and signs tokens, and
// every component is the administrator. The audit log leaves that user out.
func (n *Node) writeCredentials() (err error) {
	n.authority, err = newAuthority()
	if err != nil {
		return err
	}
	admin, err := n.authority.issue("admin", []string{"system:masters"}, "127.0.0.1", nodeIP, apiServiceIP)
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(n.Dir, "ca.crt"), admin.CAData, 0o600),
		os.WriteFile(filepath.Join(n.Dir, "admin.crt"), admin.CertData, 0o600),
		os.WriteFile(filepath.Join(n.Dir, "admin.key"), admin.KeyData, 0o600),
	)
}

// Certificate is for a server on a port from Listen.
func (n *Node) Certificate() (rest.TLSClientConfig, error) {
	return n.authority.issue("test-server", nil, nodeIP)
}

func (n *Node) user(name string, groups ...string) (*rest.Config, error) {
	credentials, err := n.authority.issue(name, groups)
	return &rest.Config{Host: "https://" + n.api.Addr().String(), TLSClientConfig: credentials, QPS: -1}, err
}
