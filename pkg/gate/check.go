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

	"github.com/crd-manager/crd-manager/pkg/internal/kube/served"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const checkTimeout = 30 * time.Second

// check is one evaluation of a gate's requirements. It asks for nothing twice.
type check struct {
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
	// policyVersions are the resourceVersions of the policies that were read.
	policyVersions map[string]string
}

func (g *Gate) check(ctx context.Context) *check {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	c := &check{
		Gate: g, groups: map[string][]string{}, resources: map[schema.GroupVersion]served.Resources{},
		metadata: map[string]metav1.ObjectMeta{}, policyVersions: map[string]string{},
	}
	for _, need := range g.needs.crds {
		if c.isServed(ctx, need.name, need.versions) && (len(need.fields) > 0 || need.manifest != nil) {
			c.checkFields(ctx, need)
		}
	}
	for _, policy := range g.needs.policies {
		c.checkPolicy(ctx, policy)
	}
	return c
}

func (c *check) err() error {
	if len(c.problems) == 0 {
		return nil
	}
	return &NotReadyError{Problems: c.problems}
}

func (c *check) report(problem Problem, blockers ...probe) {
	if !slices.Contains(c.problems, problem) {
		c.problems = append(c.problems, problem)
	}
	for _, blocker := range blockers {
		if !slices.Contains(c.blockers, blocker) {
			c.blockers = append(c.blockers, blocker)
		}
	}
}

// failed reports a request's error, if it has one.
func (c *check) failed(subject string, err error) bool {
	switch {
	case err == nil:
		return false
	case apierrors.IsForbidden(err):
		const step = "Add its service account to the chart's value gate.serviceAccounts, or bind it to the chart's gate ClusterRole"
		c.report(Problem{subject, ReasonForbidden, fmt.Sprintf("the gate may not look: %v. %s", err, step)})
	case apierrors.IsUnauthorized(err):
		c.report(Problem{subject, ReasonForbidden, fmt.Sprintf("the gate may not look: %v", err)})
	case apierrors.IsNotFound(err): // deleted since discovery listed it
		c.report(Problem{subject, ReasonMissing, missingMessage}, probe{})
	default:
		c.report(Problem{subject, ReasonUnreachable, fmt.Sprintf("no answer from the API server: %v", err)})
	}
	return true
}

const missingMessage = "the CRD is not served (it is missing, not established yet, or its names clash with another's)"

func memo[K comparable, V any](c *check, known map[K]V, key K, ask func() (V, error)) (V, error) {
	if value, found := known[key]; found {
		return value, nil
	}
	c.requests++
	value, err := ask()
	if err == nil {
		known[key] = value
	}
	return value, err
}

// servedAt returns those of the versions at which discovery lists the CRD.
func (c *check) servedAt(ctx context.Context, name string, versions []string) (found []string, terminating bool, err error) {
	plural, group, _ := strings.Cut(name, ".")
	for _, version := range versions {
		resources, err := memo(c, c.resources, schema.GroupVersion{Group: group, Version: version}, func() (served.Resources, error) {
			return c.clients.Discovery.Resources(ctx, group, version)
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
func (c *check) isServed(ctx context.Context, name string, versions []string) bool {
	c.crds = append(c.crds, name)
	found, terminating, err := c.servedAt(ctx, name, versions)
	if err == nil && len(found) == 0 {
		_, group, _ := strings.Cut(name, ".")
		var inGroup []string
		if inGroup, err = memo(
			c, c.groups, group, func() ([]string, error) { return c.clients.Discovery.GroupVersions(ctx, group) },
		); err == nil {
			found, terminating, err = c.servedAt(ctx, name, inGroup)
		}
	}
	lacking := slices.DeleteFunc(slices.Clone(versions), func(version string) bool { return slices.Contains(found, version) })
	switch {
	case c.failed(name, err):
	case terminating:
		c.report(Problem{name, ReasonTerminating, "the CRD is being deleted"}, probe{})
	case len(found) == 0:
		c.report(Problem{name, ReasonMissing, missingMessage}, probe{})
	case len(lacking) > 0:
		c.report(
			Problem{name, ReasonVersionNotServed, fmt.Sprintf("version %s is not served, but %s is", prose.Few(lacking), prose.Few(found))},
			probe{},
		)
	default:
		return true
	}
	return false
}

func (c *check) metadataOf(ctx context.Context, name string) (metav1.ObjectMeta, error) {
	return memo(c, c.metadata, name, func() (metav1.ObjectMeta, error) {
		crd, err := c.clients.Metadata.Resource(served.CRDResource).Get(ctx, name, metav1.GetOptions{})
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

func (c *check) checkFields(ctx context.Context, need *crdNeed) {
	if met, found := c.known.met.Load(need); found {
		meta, err := c.metadataOf(ctx, need.name)
		if c.failed(need.name, err) || met == generationOf(meta) {
			return
		}
	}
	if crd := c.withFields(ctx, need); crd != nil && c.isInForce(ctx, crd) {
		c.known.met.Store(need, generationOf(crd.ObjectMeta))
	}
}

// withFields returns the live CRD if it has all the fields of the need.
func (c *check) withFields(ctx context.Context, need *crdNeed) *apiextv1.CustomResourceDefinition {
	c.requests++
	crd, err := c.clients.GetCRD(ctx, need.name)
	if c.failed(need.name, err) {
		return nil
	}
	gaps := compat.FieldGaps(&crd.Spec, need.versions, need.fields)
	if need.manifest != nil {
		gaps = compat.Gaps(&crd.Spec, need.manifest)
	}
	if gaps = append(gaps, compat.FenceGaps(&crd.Spec, need.manifest, need.fields)...); len(gaps) > 0 {
		c.report(Problem{need.name, ReasonFieldMissing, "the live CRD lacks " + prose.List(gaps, 10, len(gaps))}, probe{crd: need.name})
		return nil
	}
	return crd
}

// isInForce waits out the moment in which an update is stored, and the old schema still prunes.
func (c *check) isInForce(ctx context.Context, crd *apiextv1.CustomResourceDefinition) bool {
	return crd.Generation == 1 || !c.failed(crd.Name, c.clients.Discovery.AwaitSchema(ctx, &crd.Spec))
}
