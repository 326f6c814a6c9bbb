package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

const podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// globalFlags are those of every command.
type globalFlags struct {
	kubeconfig, context string
	logLevel, logFormat string
	serverLag           time.Duration
	// bundles are the program's own embedded sources.
	bundles    map[string]fs.FS
	connection *connection
}

func (g *globalFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVar(&g.kubeconfig, "kubeconfig", "", "kubeconfig file (default: $KUBECONFIG, ~/.kube/config, or the pod's account)")
	flags.StringVar(&g.context, "context", "", "kubeconfig context")
	flags.DurationVar(&g.serverLag, "server-lag", kube.DefaultServerLag,
		"how long the cluster's slowest API server takes to follow a change of a CRD")
	choiceVar(flags, &g.logLevel, "log-level", "", "least level to log", "info", "trace", "debug", "warn", "error")
	choiceVar(flags, &g.logFormat, "log-format", "", "form of log lines", "text", "json")
}

func (g *globalFlags) config() (*rest.Config, error) {
	config, err := kube.Config(g.kubeconfig, g.context)
	if err == nil {
		config.UserAgent = marks.FieldManager + "/" + version()
	}
	return config, err
}

func (g *globalFlags) clients() (*kube.Clients, error) {
	config, err := g.config()
	if err != nil {
		return nil, err
	}
	return g.clientsFor(config)
}

func (g *globalFlags) clientsFor(config *rest.Config) (*kube.Clients, error) {
	if g.serverLag < 0 {
		return nil, errors.New("--server-lag cannot be negative")
	}
	config.UserAgent = marks.FieldManager + "/" + version()
	clients, err := kube.New(config)
	if err != nil {
		return nil, err
	}
	clients.ServerLag = g.serverLag
	return clients, nil
}

// readEnvironment fills in the global flags, and all those of run, from CRD_MANAGER_* variables.
func readEnvironment(cmd *cobra.Command) error {
	flags := cmd.InheritedFlags()
	if cmd.Name() == "run" {
		flags = cmd.Flags()
	}
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "CRD_MANAGER_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(variable); value != "" && !flag.Changed {
			if err := flag.Value.Set(value); err != nil {
				errs = append(errs, fmt.Errorf("%s=%q: %w", variable, value, err))
			}
		}
	})
	return errors.Join(errs...)
}

// choice is a flag that takes one of a few words, in any letter case.
type choice[T ~string] struct {
	value   *T
	allowed []T
}

// choiceVar defines a flag whose default is the first of the allowed words.
func choiceVar[T ~string](flags *pflag.FlagSet, value *T, name, shorthand, usage string, allowed ...T) {
	*value = allowed[0]
	c := choice[T]{value, allowed}
	flags.VarP(c, name, shorthand, usage+": "+c.words())
}

func (c choice[T]) words() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(c.allowed), "[]"), " ", ", ")
}

func (c choice[T]) String() string { return string(*c.value) }

func (choice[T]) Type() string { return "string" }

func (c choice[T]) Set(text string) error {
	i := slices.IndexFunc(c.allowed, func(word T) bool { return strings.EqualFold(string(word), text) })
	if i < 0 {
		return fmt.Errorf("must be one of %s", c.words())
	}
	*c.value = c.allowed[i]
	return nil
}

// sourceFlags say where a policy's sources are, and on what it runs.
type sourceFlags struct {
	namespace, bundleDir string
	distribution         v1alpha1.Distribution
}

const autoDetect v1alpha1.Distribution = "auto"

func (s *sourceFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVarP(&s.namespace, "namespace", "n", "",
		"the manager's namespace, for its lease and ConfigMaps (default: the pod's, else kube-system); with a chart, its release's")
	flags.StringVar(&s.bundleDir, "bundle-dir", "", "folder that holds the directory sources")
	choiceVar(flags, &s.distribution, "distribution", "", "the cluster's distribution",
		autoDetect, v1alpha1.DistributionK3s, v1alpha1.DistributionRKE2, v1alpha1.DistributionOther, v1alpha1.DistributionUnknown)
}

func (s *sourceFlags) namespaceOrDefault() string {
	if s.namespace != "" {
		return s.namespace
	}
	if inPod, err := os.ReadFile(podNamespaceFile); err == nil {
		return strings.TrimSpace(string(inPod))
	}
	return "kube-system"
}

// givenDistribution is empty if it is to be detected.
func (s *sourceFlags) givenDistribution() v1alpha1.Distribution {
	if s.distribution == autoDetect {
		return ""
	}
	return s.distribution
}

// removeAfterFlag is a duration, or "never".
type removeAfterFlag time.Duration

func removeAfterVar(flags *pflag.FlagSet, value *time.Duration, byDefault time.Duration) {
	*value = byDefault
	flags.Var((*removeAfterFlag)(value), "remove-after",
		"how long what a release drops is kept after that release has switched, or never; a rule's removeAfter comes first")
}

func (f *removeAfterFlag) String() string { return plan.FormatRemoveAfter(time.Duration(*f)) }

func (*removeAfterFlag) Type() string { return "duration" }

func (f *removeAfterFlag) Set(text string) error {
	wait, err := plan.ParseRemoveAfter(text)
	*f = removeAfterFlag(wait)
	return err
}
