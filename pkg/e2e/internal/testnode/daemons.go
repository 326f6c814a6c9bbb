package testnode

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
)

const kubeconfigFlag = "--kubeconfig=config/kubeconfig.yaml"

func (n *Node) startDaemon(program string, args ...string) error {
	name := filepath.Base(program)
	n.daemons = append(n.daemons, name)
	return n.Launch(name, append([]string{program}, args...)...)
}

// awaitDaemons gives up as soon as one has exited.
func (n *Node) awaitDaemons(what string, ready func(context.Context) bool) error {
	return n.await(what, func(ctx context.Context) (bool, error) { return ready(ctx), n.Health() })
}

func (n *Node) accepts(address string) bool {
	conn, err := n.dial(address)
	return err == nil && conn.Close() == nil
}

func (n *Node) startStore() error {
	const address = "127.0.0.1:2379"
	tool, args := "etcd", []string{"--data-dir=etcd", "--unsafe-no-fsync", "--log-level=warn"}
	if n.options.Store == testcluster.Kine {
		tool, args = "kine", []string{"--listen-address=" + address, "--metrics-bind-address=0"}
	}
	program, err := testcluster.Tool(tool)
	if err != nil {
		return err
	}
	err = n.startDaemon(program, args...)
	if err != nil {
		return err
	}
	return n.awaitDaemons(tool, func(context.Context) bool { return n.accepts(address) })
}

// startAPIServer does not wait for it, so that the images are imported meanwhile.
func (n *Node) startAPIServer() (err error) {
	n.api, err = n.forward(apiAddress)
	if err != nil {
		return err
	}
	n.Cluster, err = testcluster.Attach(n.Dir, n.assets, n.user)
	if err != nil {
		return err
	}
	k3s := testcluster.K3s()
	version, err := testcluster.VersionWithBuild(filepath.Join(n.Dir, k3s.Program), k3s.Build)
	if err != nil {
		return err
	}
	var audit []string
	for flag, value := range testcluster.AuditFlags(".") {
		audit = append(audit, "--"+flag+"="+value)
	}
	return n.startDaemon("./"+k3s.Program, append(audit,
		"--version="+version, "--etcd-servers=http://127.0.0.1:2379", "--authorization-mode=RBAC",
		"--advertise-address="+nodeIP, "--service-cluster-ip-range="+serviceRange,
		"--tls-cert-file=admin.crt", "--tls-private-key-file=admin.key", "--client-ca-file=ca.crt",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=admin.key", "--service-account-signing-key-file=admin.key",
		"--kubelet-client-certificate=admin.crt", "--kubelet-client-key=admin.key",
		"--kubelet-preferred-address-types=InternalIP",
	)...)
}

func (n *Node) startRuntime() error {
	err := n.startDaemon("containerd", "--config=config/containerd.toml")
	if err != nil {
		return err
	}
	err = n.awaitDaemons("containerd", func(context.Context) bool {
		return strings.Contains(n.log("containerd"), "containerd successfully booted")
	})
	if err != nil {
		return err
	}
	return n.importImages()
}

func (n *Node) startComponents() error {
	client := n.Cluster.Kube
	err := n.awaitDaemons("the API server", func(ctx context.Context) bool {
		return client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() == nil
	})
	if err != nil {
		return err
	}
	// Root may lack the right to raise this limit, as the kubelet would by default.
	var files syscall.Rlimit
	err = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files)
	if err != nil {
		return err
	}
	// Many tests share the node, so the default rate of requests would be a queue.
	controller := []string{kubeconfigFlag, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=-1"}
	err = errors.Join(
		n.startDaemon(filepath.Join(n.assets, "kube-controller-manager"), append(controller, "--root-ca-file=ca.crt",
			"--service-account-private-key-file=admin.key", "--flex-volume-plugin-dir=/var/lib/flex")...),
		n.startDaemon(filepath.Join(n.assets, "kube-scheduler"), controller...),
		n.startDaemon(filepath.Join(n.assets, "kube-proxy"), "--config=config/kube-proxy.yaml"),
		n.startDaemon(filepath.Join(n.assets, "kubelet"), kubeconfigFlag, "--config=config/kubelet.yaml",
			"--node-ip="+nodeIP, fmt.Sprint("--max-open-files=", files.Max)),
	)
	if err != nil {
		return err
	}
	return n.awaitDaemons("the node to be ready", func(ctx context.Context) bool {
		nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		return err == nil && slices.ContainsFunc(nodes.Items, takesPods) && n.accepts(apiServiceIP+":443")
	})
}

// takesPods is true once the controller manager has seen that the node is ready.
func takesPods(node corev1.Node) bool { return len(node.Spec.Taints) == 0 }
