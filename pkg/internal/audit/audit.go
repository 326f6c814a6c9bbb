// Package audit finds what past upgrades have left behind, on anyone's CRDs. It writes nothing.
// survey.go reads a CRD's objects, and the checks decide from what was read.
package audit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/helm"
	"github.com/crd-manager/crd-manager/pkg/internal/source"

	"golang.org/x/sync/errgroup"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/objects"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// Concurrency is how many CRDs are read at a time.
const Concurrency = 4

// Options say what to audit.
type Options struct {
	// Patterns are CRD names and globs. None means every CRD.
	Patterns []string
	// Sources, if any, are compared with the live CRDs. SourceFlags name them to plan and apply.
	Sources     []*manifest.CRD
	SourceFlags string
	// Environment is for the charts of Helm releases, and Named are the releases whose chart is among the Sources.
	Environment source.Environment
	Named       []cache.ObjectName
	// Progress is told how many CRDs are done.
	Progress objects.Progress
}

// auditor is one audit under way.
type auditor struct {
	Options
	clients *kube.Clients
	// policies is nil if they may not be read, and so is namespaces.
	policies   map[string]plan.KnownPolicy
	namespaces sets.Set[string]
	references objects.References
	helm       *helm.Reader
	releases   []helm.Summarized
	// sources are the given ones, and else those of the Helm releases.
	sources map[string]*manifest.CRD
	// groups has one of them for each API group.
	groups map[string]*manifest.CRD

	mutex  sync.Mutex
	report Report
	owners []objects.Owner
	// scanned are the resources whose owner references are known.
	scanned sets.Set[schema.GroupResource]
	// markedForHelm are the CRDs of Helm releases that only our marks protect.
	markedForHelm []string
}

// Run fails only if it cannot look at all.
func Run(ctx context.Context, clients *kube.Clients, options Options) (*Report, error) {
	a := &auditor{Options: options, clients: clients, helm: helm.NewReader(clients), scanned: sets.New[schema.GroupResource]()}
	a.report = Report{Results: []Result{}, Unchecked: []Unchecked{}}
	ofReleases, err := a.readReleases(ctx)
	if err != nil {
		return nil, err
	}
	a.sources, a.groups = map[string]*manifest.CRD{}, map[string]*manifest.CRD{}
	for _, crd := range slices.Concat(ofReleases, options.Sources) {
		a.sources[crd.Name], a.groups[schema.ParseGroupResource(crd.Name).Group] = crd, crd
	}
	inSources := slices.Sorted(maps.Keys(a.sources))
	live, absent, err := clients.SelectCRDs(ctx, options.Patterns, inSources)
	if err != nil {
		return nil, err
	}
	a.readPolicies(ctx)
	a.namespaces, _ = clients.Namespaces(ctx) // they only add a step to some commands
	for _, name := range absent {
		a.add(missing(a.sources[name], options.SourceFlags))
	}

	var group errgroup.Group
	group.SetLimit(Concurrency)
	for _, crd := range live {
		group.Go(func() error {
			a.auditCRD(ctx, crd.Name, len(live))
			return nil
		})
	}
	_ = group.Wait()
	a.checkOwnerReferences(ctx)
	a.noteMissingGuard(ctx)
	a.report.sort()
	return &a.report, context.Cause(ctx)
}

func (a *auditor) add(results ...Result) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.report.Results = append(a.report.Results, results...)
}

func (a *auditor) skip(unchecked Unchecked) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if !slices.ContainsFunc(a.report.Unchecked, func(u Unchecked) bool { return u.CRD == unchecked.CRD && u.Reason == unchecked.Reason }) {
		a.report.Unchecked = append(a.report.Unchecked, unchecked)
	}
}

func (a *auditor) readPolicies(ctx context.Context) {
	list, err := a.clients.Policies.List(ctx, metav1.ListOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return
	}
	a.policies = map[string]plan.KnownPolicy{}
	for i := 0; err == nil && i < len(list.Items); i++ {
		a.policies[list.Items[i].Name] = plan.KnownPolicy{CRDPolicy: &list.Items[i]}
	}
}

func (a *auditor) auditCRD(ctx context.Context, name string, total int) {
	crd, err := a.clients.CRDs.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		if !apierrors.IsNotFound(err) {
			a.skip(Unchecked{CRD: name, Checks: worstFirst, Reason: refusal.Of(err).Reason})
		}
		return
	}
	found := a.survey(ctx, crd)
	if found.unread != "" {
		a.skip(Unchecked{CRD: name, Checks: objectChecks, Reason: found.unread})
	} else if found.listFailure.Reason != "" {
		a.skip(
			Unchecked{CRD: name, Checks: objectChecks[2:], Reason: "they cannot be listed; audit again once that is repaired", isReported: true},
		)
	}
	policy := crd.Labels[v1alpha1.LabelPolicy]
	if policy != "" && a.policies == nil {
		a.skip(Unchecked{Checks: []Check{Retired}, Reason: "CRDPolicies may not be listed"})
	}
	a.add(judge(crd, found, surroundings{
		policies: a.policies, namespaces: a.namespaces, source: a.sources[name], sourceFlags: a.SourceFlags,
		sibling: a.groups[crd.Spec.Group], releases: a.releases, claims: a.readClaims(ctx, crd), now: time.Now(),
	})...)

	a.mutex.Lock()
	defer a.mutex.Unlock()
	if crd.DeletionTimestamp == nil && apihelpers.IsCRDConditionTrue(crd, apiextv1.Established) {
		a.owners = append(a.owners, objects.OwnerOf(crd))
	}
	if a.scanned.Insert(schema.ParseGroupResource(name)); found.count > 0 && marks.LeansOnGuard(&crd.ObjectMeta) {
		a.markedForHelm = append(a.markedForHelm, name)
	}
	a.report.CRDs, a.report.Objects = a.report.CRDs+1, a.report.Objects+found.count
	a.Progress(a.report.CRDs, total)
}

// checkOwnerReferences searches every resource, since any object can be a dependent.
func (a *auditor) checkOwnerReferences(ctx context.Context) {
	rest := slices.DeleteFunc(a.clients.ListableResources(ctx),
		func(r schema.GroupVersionResource) bool { return a.scanned.Has(r.GroupResource()) })
	if unread := a.references.Search(ctx, a.clients, rest); len(unread) > 0 {
		a.skip(Unchecked{Checks: []Check{StaleOwnerReferences}, Resources: unread, Reason: "these could not be listed: " + prose.Few(unread)})
	}
	for _, owner := range a.owners {
		stale, err := a.references.Stale(ctx, a.clients, owner)
		var dependents map[schema.GroupResource]*plan.CRD
		if err == nil {
			dependents, err = a.definitionsOf(ctx, stale)
		}
		if err != nil {
			a.skip(Unchecked{Checks: []Check{StaleOwnerReferences}, Reason: owner.CRD + ": " + refusal.OfObject(err).Reason})
			continue
		}
		a.add(staleOwnerReferences(owner.CRD, stale, dependents)...)
	}
}

// definitionsOf returns the CRDs of the dependents, which are nil for built-in resources.
func (a *auditor) definitionsOf(ctx context.Context, stale []objects.StaleReference) (map[schema.GroupResource]*plan.CRD, error) {
	definitions := map[schema.GroupResource]*plan.CRD{}
	for _, reference := range stale {
		resource := reference.Resource.GroupResource()
		if _, isKnown := definitions[resource]; isKnown {
			continue
		}
		crd, err := a.clients.CRDs.Get(ctx, resource.String(), metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			crd = nil
		} else if err != nil {
			return nil, err
		}
		definitions[resource] = crd
	}
	return definitions, nil
}

func (a *auditor) noteMissingGuard(ctx context.Context) {
	if len(a.markedForHelm) == 0 {
		return
	}
	guards, err := a.clients.Admission.ValidatingAdmissionPolicyBindings().List(ctx, metav1.ListOptions{LabelSelector: marks.GuardSelector})
	if apierrors.IsNotFound(err) || err == nil && len(guards.Items) == 0 {
		slices.Sort(a.markedForHelm)
		a.report.Notes = append(a.report.Notes, fmt.Sprintf(
			"The cluster has no guard, and no marker stops helm uninstall. Install the crd-manager chart to keep it from deleting %s.",
			prose.Few(a.markedForHelm),
		))
	}
}
