package helm

import (
	"cmp"
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// bare is the value of a flag that was given without one. No argument can hold this byte.
const bare = "\x00"

// Flag is one flag, as it was given.
type Flag struct{ Name, Value string }

func (f Flag) String() string {
	if f.Value == bare {
		return "--" + f.Name
	}
	return "--" + f.Name + "=" + f.Value
}

// Arguments are those of "helm upgrade".
type Arguments struct {
	Release, Chart string
	Flags          []Flag

	known *pflag.FlagSet
}

// flagInHelp matches a line of pflag's usage: the shorthand, the name, the type, and the value that may be left out.
var flagInHelp = regexp.MustCompile(`(?m)^\s+(?:-(\w), )?--([\w-]+)(?: ([^\s\[]+)(\[=\S*\])?)?\s{2,}`)

// ParseArguments sets the flags in own, and returns the rest. Help is Helm's for the command, which tells the flags
// that take a value. So this works with any release of Helm.
func ParseArguments(args []string, help string, own *pflag.FlagSet) (Arguments, error) {
	a := Arguments{known: flagsIn(help)}
	all := pflag.NewFlagSet("helm upgrade", pflag.ContinueOnError)
	all.Usage = func() {}
	all.AddFlagSet(a.known)
	all.AddFlagSet(own)
	for _, arg := range args {
		// Helm still takes some switches that its help has dropped, and is the one to refuse the rest.
		if name, _, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "="); strings.HasPrefix(arg, "--") && name != "" && all.Lookup(name) == nil {
			all.String(name, "", "")
			all.Lookup(name).NoOptDefVal = bare
		}
	}
	err := all.ParseAll(args, func(flag *pflag.Flag, value string) error {
		if flag == own.Lookup(flag.Name) {
			return own.Set(flag.Name, value)
		}
		a.Flags = append(a.Flags, Flag{flag.Name, value})
		return nil
	})
	if err != nil {
		return a, err
	}
	if all.NArg() != 2 {
		return a, errors.New("give a release and a chart, as to helm upgrade")
	}
	a.Release, a.Chart = all.Arg(0), all.Arg(1)
	return a, nil
}

func flagsIn(help string) *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	_, listed, _ := strings.Cut(help, "Flags:")
	for _, line := range flagInHelp.FindAllStringSubmatch(listed, -1) {
		shorthand, name, valueType, optional := line[1], line[2], line[3], line[4]
		if flags.Lookup(name) != nil {
			continue
		}
		if flags.StringP(name, shorthand, "", ""); valueType == "" || optional != "" {
			flags.Lookup(name).NoOptDefVal = bare
		}
	}
	return flags
}

// Knows reports whether this Helm has a flag.
func (a Arguments) Knows(name string) bool { return a.known.Lookup(name) != nil }

// Values returns all that a flag was given.
func (a Arguments) Values(name string) (values []string) {
	for _, flag := range a.Flags {
		if flag.Name == name {
			values = append(values, flag.Value)
		}
	}
	return values
}

// Value returns the last that a flag was given, or else the empty string.
func (a Arguments) Value(name string) string {
	values := append([]string{""}, a.Values(name)...)
	return values[len(values)-1]
}

// IsOn reports whether any of some switches is on. Helm has several words for off.
func (a Arguments) IsOn(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return !slices.Contains([]string{"", "false", "f", "0", "none", "hookonly"}, strings.ToLower(a.Value(name)))
	})
}

// With returns the arguments with a flag in the place of any of that name.
func (a Arguments) With(name, value string) Arguments {
	a = a.Without(name)
	a.Flags = append(a.Flags, Flag{name, value})
	return a
}

// Without returns the arguments without some flags.
func (a Arguments) Without(names ...string) Arguments {
	a.Flags = slices.DeleteFunc(slices.Clone(a.Flags), func(flag Flag) bool { return slices.Contains(names, flag.Name) })
	return a
}

// Upgrade returns the command line of the upgrade.
func (a Arguments) Upgrade() []string {
	return slices.Concat([]string{"upgrade"}, words(a.Flags), []string{"--", a.Release, a.Chart})
}

// Pull returns the command line that downloads the chart. Help is that of "helm pull".
func (a Arguments) Pull(help, folder string) []string {
	known := flagsIn(help)
	flags := slices.DeleteFunc(slices.Clone(a.Flags), func(flag Flag) bool { return known.Lookup(flag.Name) == nil })
	return slices.Concat([]string{"pull", "--destination=" + folder}, words(flags), []string{"--", a.Chart})
}

func words(flags []Flag) (words []string) {
	for _, flag := range flags {
		words = append(words, flag.String())
	}
	return words
}

// ClientConfig finds the cluster and the namespace as Helm does, so that both speak to the same.
func (a Arguments) ClientConfig() clientcmd.ClientConfig {
	setting := func(flag, variable string) string { return cmp.Or(a.Value(flag), os.Getenv(variable)) }
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = a.Value("kubeconfig"), nil
	groups := a.Values("kube-as-group")
	if len(groups) == 0 {
		groups = strings.FieldsFunc(os.Getenv("HELM_KUBEASGROUPS"), func(r rune) bool { return r == ',' })
	}
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{
		CurrentContext: setting("kube-context", "HELM_KUBECONTEXT"),
		Context:        clientcmdapi.Context{Namespace: setting("namespace", "HELM_NAMESPACE")},
		AuthInfo: clientcmdapi.AuthInfo{
			Token: setting("kube-token", "HELM_KUBETOKEN"), Impersonate: setting("kube-as-user", "HELM_KUBEASUSER"), ImpersonateGroups: groups,
		},
		ClusterInfo: clientcmdapi.Cluster{
			Server: setting("kube-apiserver", "HELM_KUBEAPISERVER"), CertificateAuthority: setting("kube-ca-file", "HELM_KUBECAFILE"),
			TLSServerName:         setting("kube-tls-server-name", "HELM_KUBETLS_SERVER_NAME"),
			InsecureSkipTLSVerify: a.IsOn("kube-insecure-skip-tls-verify") || os.Getenv("HELM_KUBEINSECURE_SKIP_TLS_VERIFY") == "true",
		},
	})
}
