// Package testcluster runs a real kube-apiserver and its store on loopback, and the built binary
// against them. It is for tests, the demo and the benchmark; the product does not link it.
package testcluster

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/sirupsen/logrus"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/crd-manager/crd-manager/pkg/internal/kube"
)

const startTimeout = 3 * time.Minute

// Root is the checkout that this code was compiled in.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..", "..")
}

// Tool returns the path that scripts/tool.sh gives, which may first install the tool.
func Tool(args ...string) (string, error) {
	cmd := exec.CommandContext(context.Background(), filepath.Join(Root(), "scripts", "tool.sh"), args...)
	cmd.Stderr = os.Stderr
	path, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("scripts/tool.sh %s: %w", strings.Join(args, " "), err)
	}
	return strings.TrimSpace(string(path)), nil
}

var defaultAssets = sync.OnceValues(func() (string, error) {
	ctrllog.SetLogger(logr.Discard())
	logrus.SetLevel(logrus.ErrorLevel) // wrangler tells of each CRD that it writes
	return Tool("controlplane")
})

// Options choose the kind of cluster.
type Options struct {
	// Build is added to the server's version, as "+rke2r1" is by rke2.
	Build string
	// Program is the API server's program name, if not kube-apiserver. The server writes the
	// status of every CRD under a field manager of that name.
	Program string
	Store   Store
	// CompactEvery is how often the API server compacts the store, if not every five minutes.
	CompactEvery time.Duration
	// Assets is a folder with kube-apiserver and kubectl, if not the default one.
	Assets string
	// AdmissionPlugins are enabled beside the default ones.
	AdmissionPlugins []string
}

// Cluster is a running control plane, with an administrator's clients.
type Cluster struct {
	*kube.Clients
	Kube kubernetes.Interface
	// Kubeconfig is the administrator's.
	Kubeconfig string
	// Dir holds the cluster's files, and goes when it stops.
	Dir string

	options   Options
	program   string
	plane     *envtest.ControlPlane
	etcd      *envtest.Etcd
	others    []*envtest.APIServer
	proxies   []*httptest.Server
	audit     auditLog
	stopStore func() error
	// issue makes a user's credentials.
	issue func(name string, groups ...string) (*rest.Config, error)
}

// Start returns when the API server is ready.
func Start(options Options) (c *Cluster, err error) {
	if assets, err := defaultAssets(); err != nil {
		return nil, err
	} else if options.Assets == "" {
		options.Assets = assets
	}
	c = &Cluster{options: options}
	if c.Dir, err = os.MkdirTemp("", "crd-manager-cluster-"); err != nil {
		return nil, err
	}
	if err := c.start(); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *Cluster) start() (err error) {
	if c.program, err = c.linkProgram(); err != nil {
		return err
	}
	server, err := c.newAPIServer()
	if err != nil {
		return err
	}
	if err := c.audit.configure(c.Dir); err != nil {
		return err
	}
	for flag, value := range AuditFlags(c.Dir) {
		server.Configure().Set(flag, value)
	}
	if server.EtcdURL, err = c.startStore(); err != nil {
		return err
	}
	c.plane = &envtest.ControlPlane{APIServer: server}
	if err := server.Start(); err != nil {
		return fmt.Errorf("starting the API server from %s: %w", c.options.Assets, err)
	}
	c.issue = c.addUser
	return c.connect()
}

// Attach returns the clients for an API server that the caller starts, with AuditFlags, and stops.
// The methods that stop, restart or add a server are not for such a cluster.
func Attach(dir, assets string, issue func(name string, groups ...string) (*rest.Config, error)) (*Cluster, error) {
	c := &Cluster{Dir: dir, options: Options{Assets: assets}, issue: issue}
	return c, errors.Join(c.audit.configure(dir), c.connect())
}

func (c *Cluster) connect() error {
	config, kubeconfig, err := c.User("admin", "system:masters")
	if err != nil {
		return err
	}
	config.UserAgent, c.Kubeconfig = "admin", kubeconfig
	if c.Clients, err = kube.New(config); err != nil {
		return err
	}
	c.Kube, err = kubernetes.NewForConfig(c.Config)
	return err
}

// linkProgram returns a path that runs kube-apiserver under the name that the options ask for.
func (c *Cluster) linkProgram() (string, error) {
	program, err := filepath.Abs(filepath.Join(c.options.Assets, "kube-apiserver"))
	if err != nil || c.options.Program == "" {
		return program, err
	}
	link := filepath.Join(c.Dir, c.options.Program)
	return link, os.Symlink(program, link)
}

func (c *Cluster) newAPIServer() (*envtest.APIServer, error) {
	server := &envtest.APIServer{Path: c.program, CertDir: c.Dir, StartTimeout: startTimeout, StopTimeout: time.Minute}
	server.Address = "127.0.0.1"
	flags := server.Configure()
	flags.Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	if len(c.options.AdmissionPlugins) > 0 {
		flags.Set("enable-admission-plugins", strings.Join(c.options.AdmissionPlugins, ","))
	}
	// Without these, a stop waits a minute for open watches.
	flags.Set("shutdown-watch-termination-grace-period", "1s").Set("shutdown-send-retry-after", "true")
	if c.options.CompactEvery > 0 {
		flags.Set("etcd-compaction-interval", c.options.CompactEvery.String())
	}
	if c.options.Build != "" {
		version, err := VersionWithBuild(server.Path, c.options.Build)
		if err != nil {
			return nil, err
		}
		flags.Set("version", version)
	}
	return server, nil
}

// VersionWithBuild is the value of --version by which an API server announces a build such as "+k3s1".
func VersionWithBuild(program, build string) (string, error) {
	banner, err := exec.CommandContext(context.Background(), program, "--version").Output()
	if err != nil {
		return "", fmt.Errorf("%s --version: %w", program, err)
	}
	version, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(string(banner)), "Kubernetes "), "+")
	return version + build, nil
}

// Stop ends the servers and removes their files.
func (c *Cluster) Stop() error {
	var errs []error
	for _, server := range c.others {
		errs = append(errs, server.Stop())
	}
	for _, proxy := range c.proxies {
		proxy.CloseClientConnections()
		proxy.Close()
	}
	if c.plane != nil {
		errs = append(errs, c.plane.APIServer.Stop())
	}
	if c.stopStore != nil {
		errs = append(errs, c.stopStore())
	}
	return errors.Join(append(errs, os.RemoveAll(c.Dir))...)
}

// RestartAPIServer stops the API server, calls whileDown, and starts it again on the same port.
func (c *Cluster) RestartAPIServer(whileDown func()) error {
	if err := c.plane.APIServer.Stop(); err != nil {
		return err
	}
	whileDown()
	return c.plane.APIServer.Start()
}

// AddAPIServer starts another API server on the same store, and returns the administrator's config for it.
func (c *Cluster) AddAPIServer() (*rest.Config, error) {
	return c.addAPIServer(c.plane.APIServer.EtcdURL)
}

func (c *Cluster) addAPIServer(store *url.URL) (*rest.Config, error) {
	server, err := c.newAPIServer()
	if err != nil {
		return nil, err
	}
	server.EtcdURL, server.Authn = store, c.plane.APIServer.Authn
	if err := server.Start(); err != nil {
		return nil, err
	}
	c.others = append(c.others, server)
	config := rest.CopyConfig(c.Config)
	config.Host = server.SecureServing.URL("https", "").String()
	return config, nil
}

// Kubectl is the path of a kubectl that fits the server.
func (c *Cluster) Kubectl() string { return filepath.Join(c.options.Assets, "kubectl") }

var issuing sync.Mutex // envtest's certificate authority is not safe for concurrent use

func (c *Cluster) addUser(name string, groups ...string) (*rest.Config, error) {
	issuing.Lock()
	defer issuing.Unlock()
	user, err := c.plane.AddUser(envtest.User{Name: name, Groups: groups}, &rest.Config{QPS: -1})
	if err != nil {
		return nil, err
	}
	return user.Config(), nil
}

// User returns credentials under which requests can be told apart in the audit log.
func (c *Cluster) User(name string, groups ...string) (config *rest.Config, kubeconfig string, err error) {
	config, err = c.issue(name, groups...)
	if err != nil {
		return nil, "", err
	}
	kubeconfig, err = c.WriteKubeconfig(config)
	return config, kubeconfig, err
}

// WriteKubeconfig returns a file for a config that has a certificate or a token.
func (c *Cluster) WriteKubeconfig(config *rest.Config) (string, error) {
	dir, err := os.MkdirTemp(c.Dir, "user-")
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "kubeconfig")
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"local": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{
			"local": {ClientCertificateData: config.CertData, ClientKeyData: config.KeyData, Token: config.BearerToken},
		},
		Contexts:       map[string]*clientcmdapi.Context{"local": {Cluster: "local", AuthInfo: "local"}},
		CurrentContext: "local",
	}, path)
}
