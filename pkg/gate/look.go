package gate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crd-manager/crd-manager/pkg/internal/cluster"
	"github.com/crd-manager/crd-manager/pkg/internal/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/served"
)

const lookTimeout = 30 * time.Second

// look is one pass over a gate's requirements. It asks for nothing twice.
type look struct {
	*Gate
	problems []Problem
	// blockers are where a change would show that a problem has gone.
	blockers []probe
	// crds are all that the requirements came to name.
	crds     []string
	requests int

	groups    map[string][]string
	resources map[schema.GroupVersion]served.Resources
	metadata  map[string]metav1.ObjectMeta
}

func (g *Gate) look(ctx context.Context) *look {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	l := &look{Gate: g, groups: map[string][]string{}, resources: map[schema.GroupVersion]served.Resources{}, metadata: map[string]metav1.ObjectMeta{}}
	for _, need := range g.needs.crds {
		if l.isServed(ctx, need.name, need.versions) && (len(need.fields) > 0 || need.manifest != nil) {
			l.checkFields(ctx, need)
		}
	}
	for _, policy := range g.needs.policies {
		l.checkPolicy(ctx, policy)
	}
	return l
}

func (l *look) err() error {
	if len(l.problems) == 0 {
		return nil
	}
	return &NotReadyError{Problems: l.problems}
}

func (l *look) report(problem Problem, blockers ...probe) {
	if !slices.Contains(l.problems, problem) {
		l.problems = append(l.problems, problem)
	}
	for _, blocker := range blockers {
		if !slices.Contains(l.blockers, blocker) {
			l.blockers = append(l.blockers, blocker)
		}
	}
}

// failed reports a request's error, if it has one.
func (l *look) failed(subject string, err error) bool {
	switch {
	case err == nil:
		return false
	case apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err):
		l.report(Problem{subject, ReasonForbidden, fmt.Sprintf("the gate may not look: %v", err)})
	case apierrors.IsNotFound(err): // deleted since discovery listed it
		l.report(Problem{subject, ReasonMissing, missingMessage}, probe{})
	default:
		l.report(Problem{subject, ReasonUnreachable, fmt.Sprintf("no answer from the API server: %v", err)})
	}
	return true
}

const missingMessage = "the CRD is not served (it is missing, not established yet, or its names clash with another's)"

func memo[K comparable, V any](l *look, known map[K]V, key K, ask func() (V, error)) (V, error) {
	if value, found := known[key]; found {
		return value, nil
	}
	l.requests++
	value, err := ask()
	if err == nil {
		known[key] = value
	}
	return value, err
}

// servedAt returns those of the versions at which discovery lists the CRD.
func (l *look) servedAt(ctx context.Context, name string, versions []string) (found []string, terminating bool, err error) {
	plural, group, _ := strings.Cut(name, ".")
	for _, version := range versions {
		resources, err := memo(l, l.resources, schema.GroupVersion{Group: group, Version: version}, func() (served.Resources, error) {
			return l.clients.Served.Resources(ctx, group, version)
		})
		if err != nil {
			return nil, false, err
		}
		if listed, usable := resources.Lookup(plural); listed {
			found, terminating = append(found, version), terminating || !usable
		}
	}
	return found, terminating, nil
}

// isServed goes by discovery alone. A conversion webhook is never tried: the operator that waits
// here is often the one that serves it.
func (l *look) isServed(ctx context.Context, name string, versions []string) bool {
	l.crds = append(l.crds, name)
	found, terminating, err := l.servedAt(ctx, name, versions)
	if err == nil && len(found) == 0 {
		_, group, _ := strings.Cut(name, ".")
		var inGroup []string
		if inGroup, err = memo(l, l.groups, group, func() ([]string, error) { return l.clients.Served.GroupVersions(ctx, group) }); err == nil {
			found, terminating, err = l.servedAt(ctx, name, inGroup)
		}
	}
	lacking := slices.DeleteFunc(slices.Clone(versions), func(version string) bool { return slices.Contains(found, version) })
	switch {
	case l.failed(name, err):
	case terminating:
		l.report(Problem{name, ReasonTerminating, "the CRD is being deleted"}, probe{})
	case len(found) == 0:
		l.report(Problem{name, ReasonMissing, missingMessage}, probe{})
	case len(lacking) > 0:
		l.report(Problem{name, ReasonVersionNotServed, fmt.Sprintf("version %s is not served, but %s is", prose.Few(lacking), prose.Few(found))}, probe{})
	default:
		return true
	}
	return false
}

func (l *look) metadataOf(ctx context.Context, name string) (metav1.ObjectMeta, error) {
	return memo(l, l.metadata, name, func() (metav1.ObjectMeta, error) {
		crd, err := l.clients.Metadata.Resource(cluster.CRDResource).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return metav1.ObjectMeta{}, err
		}
		return crd.ObjectMeta, nil
	})
}

// generation identifies one spec of one CRD.
type generation struct {
	uid    types.UID
	number int64
}

func generationOf(meta metav1.ObjectMeta) generation { return generation{meta.UID, meta.Generation} }

// schemaCache remembers the generation at which each need was met, so that a readiness probe does
// not fetch whole schemas again and again.
type schemaCache struct{ met sync.Map }

func (l *look) checkFields(ctx context.Context, need *crdNeed) {
	if met, found := l.known.met.Load(need); found {
		meta, err := l.metadataOf(ctx, need.name)
		if l.failed(need.name, err) || met == generationOf(meta) {
			return
		}
	}
	if crd := l.withFields(ctx, need); crd != nil && l.isInForce(ctx, crd) {
		l.known.met.Store(need, generationOf(crd.ObjectMeta))
	}
}

// withFields returns the live CRD if it has all the fields of the need.
func (l *look) withFields(ctx context.Context, need *crdNeed) *apiextv1.CustomResourceDefinition {
	l.requests++
	crd, err := l.clients.CRDs.Get(ctx, need.name, metav1.GetOptions{})
	if l.failed(need.name, err) {
		return nil
	}
	gaps := compat.FieldGaps(&crd.Spec, need.versions, need.fields)
	if need.manifest != nil {
		gaps = compat.Gaps(&crd.Spec, need.manifest)
	}
	if len(gaps) > 0 {
		l.report(Problem{need.name, ReasonFieldMissing, "the live CRD lacks " + prose.List(gaps, 10, len(gaps))}, probe{crd: need.name})
		return nil
	}
	return crd
}

// isInForce waits out the moment in which an update is stored, and the old schema still prunes.
func (l *look) isInForce(ctx context.Context, crd *apiextv1.CustomResourceDefinition) bool {
	return crd.Generation == 1 || !l.failed(crd.Name, l.clients.Served.AwaitSchema(ctx, &crd.Spec))
}
