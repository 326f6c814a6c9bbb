package ensure

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// Option changes what [CRDs] does.
type Option func(*settings)

type settings struct {
	owner, backupFile             string
	adopt                         v1alpha1.Adopt
	assumeNewer, rollback, dryRun bool
	removeAfter                   time.Duration
	accept                        map[string][]string
	// version is nil unless the option was given.
	version *string
}

// Owner names the CRDs' owner, in their label crdmanager.cattle.io/policy. Keep it the same in every
// release. The default, "manual", is shared with "crd-manager apply -f".
func Owner(name string) Option { return func(s *settings) { s.owner = name } }

// AdoptIfUnclaimed takes over an existing CRD that no installer claims, such as one that wrangler wrote.
func AdoptIfUnclaimed() Option { return func(s *settings) { s.adopt = v1alpha1.AdoptIfUnclaimed } }

// AdoptAlways takes over an existing CRD from anyone but a CRDPolicy or the distribution.
func AdoptAlways() Option { return func(s *settings) { s.adopt = v1alpha1.AdoptAlways } }

// Version is the operator's release number, such as "1.2.3" or "v1.2.3-rc.1". It is stored on the CRDs, and
// tells a later call of the same [Owner] an upgrade from a rollback. Where nothing tells, nothing is taken away.
func Version(version string) Option { return func(s *settings) { s.version = &version } }

// AssumeNewer takes the files to be newer than the live CRDs, unless their [Version] is lower, or they
// were applied before the current ones. What would harm an object is still held.
func AssumeNewer() Option { return func(s *settings) { s.assumeNewer = true } }

// Accept applies findings of one CRD, such as "FieldRemoved:spec.colour", although they lose values.
// Each works once for that CRD, and with "@" and a digest, as plan prints it, only for these very files.
func Accept(crd string, findings ...string) Option {
	return func(s *settings) { s.accept[crd] = append(s.accept[crd], findings...) }
}

// Never is the [RemoveAfter] that keeps for ever what a release drops.
const Never = plan.Never

// RemoveAfter is how long the fields and versions that a release drops are kept after it has switched,
// for the replicas of the old release and for a rollback. The default is an hour. They go at the
// first call after that.
func RemoveAfter(wait time.Duration) Option { return func(s *settings) { s.removeAfter = wait } }

// Rollback takes the CRDs to exactly these files, although they are older. What would harm an object is
// still held. It works once, until a call is made without it.
func Rollback() Option { return func(s *settings) { s.rollback = true } }

// NoBackup takes an accepted loss without saving the harmed objects.
func NoBackup() Option { return Backup("") }

// Backup names the file that first gets the objects which an accepted finding harms. The default is a
// new one in the working folder. If it cannot be written, the loss waits.
func Backup(file string) Option { return func(s *settings) { s.backupFile = file } }

// DryRun writes nothing, and returns what would come of it.
func DryRun() Option { return func(s *settings) { s.dryRun = true } }

func (s *settings) check(config *rest.Config, set *manifest.Set) error {
	if config == nil {
		return errors.New("the rest.Config is nil")
	}
	if len(s.owner) > validation.DNS1123LabelMaxLength || len(validation.IsDNS1123Subdomain(s.owner)) > 0 {
		return fmt.Errorf("the owner %q: use at most 63 lower-case letters, digits, dashes and dots", s.owner)
	}
	if s.version != nil {
		if _, isRelease := marks.ReleaseIn(v1alpha1.AnnotationVersion, s.ownersVersion()); !isRelease {
			return fmt.Errorf("the version %q is no release number such as 1.2.3; if there is none, leave ensure.Version out", *s.version)
		}
	}
	if s.removeAfter < 0 {
		return errors.New("RemoveAfter cannot be negative")
	}
	for name, findings := range s.accept {
		if !slices.ContainsFunc(set.CRDs, func(crd *manifest.CRD) bool { return crd.Name == name }) {
			return fmt.Errorf("accept: the files define no CRD %q", name)
		}
		if _, err := compat.ParseAccepted(findings); err != nil {
			return err
		}
	}
	return nil
}

// ownersVersion names the owner too, so that the numbers of two operators are never compared.
func (s *settings) ownersVersion() string { return s.owner + "/" + *s.version }
