package gate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/fieldpath"
)

// Past this many CRDs, listing all of the cluster's is cheaper than asking for each.
const maxSingleGets = 16

func (c *check) checkPolicy(ctx context.Context, need PolicyRequirement) {
	subject, blocker := "policy/"+need.name, probe{policy: need.name}
	c.requests++
	policy, err := c.clients.GetPolicy(ctx, need.name)
	if apierrors.IsNotFound(err) {
		c.report(Problem{subject, ReasonMissing, "the policy does not exist; is crd-manager installed?"}, blocker)
		return
	}
	if c.failed(subject, err) {
		return
	}
	status := policy.Status
	c.policyVersions[need.name] = policy.ResourceVersion
	ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
	// The status describes the manager's revision. An earlier one asks less of the CRDs.
	isEarlier := need.revision != "" && need.revision != status.Revision
	isReached := need.revision == "" || slices.Contains(status.ReadyRevisions, need.revision)
	switch {
	case !isReached:
		message := fmt.Sprintf("revision %s has not reached Ready", need.revision)
		if isEarlier {
			message += fmt.Sprintf(" (the status is of revision %s)", cmp.Or(status.Revision, "none"))
		}
		c.report(Problem{subject, ReasonRevisionNotReached, message}, blocker)
		c.reportEntries(status, blocker)
	case ready == nil || need.revision == "" && status.ObservedGeneration != policy.Generation:
		c.report(Problem{subject, ReasonNotReady, fmt.Sprintf("the manager %q has not judged this spec yet", policy.Spec.Manager)}, blocker)
	case ready.Status != metav1.ConditionTrue && !isEarlier:
		c.report(Problem{subject, ReasonNotReady, ready.Message}, blocker)
		c.reportEntries(status, blocker)
	default:
		c.confirm(ctx, status.Entries(), isEarlier, blocker)
	}
}

// reportEntries passes on why the policy's CRDs are not ready, or lack their source's fields.
func (c *check) reportEntries(status v1alpha1.CRDPolicyStatus, blocker probe) {
	if degraded := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionDegraded); degraded != nil &&
		degraded.Reason == v1alpha1.ReasonSourceFailed {
		c.report(Problem{"policy/" + blocker.policy, ReasonNotReady, degraded.Message}, blocker)
	}
	for _, entry := range status.CRDs {
		lacksFields := entry.Mode == v1alpha1.ModeManage && entry.State == v1alpha1.StateForeign && len(entry.Findings) > 0
		if !entry.Optional && (!entry.Ready || lacksFields || entry.Behind && entry.Degraded) {
			c.report(Problem{entry.Name, ReasonNotReady, fmt.Sprintf("%s. %s", entry.State, entry.Message)}, blocker)
		}
	}
}

// confirm holds the status against the live API, since the manager may be down or behind.
func (c *check) confirm(ctx context.Context, entries []v1alpha1.CRDStatus, isEarlier bool, policy probe) {
	if len(entries) > maxSingleGets {
		c.requests += len(entries) / maxSingleGets
		_, err := c.clients.EachCRD(ctx, func(crd *metav1.PartialObjectMetadata) {
			c.metadata[crd.Name] = metav1.ObjectMeta{UID: crd.UID, Generation: crd.Generation}
		})
		if c.failed("policy/"+policy.policy, err) {
			return
		}
	}
	before := len(c.problems)
	for _, entry := range entries {
		// Only an earlier revision gets here with a CRD that is not ready. One that never was
		// is new, and none of its business.
		switch {
		case entry.Optional || !entry.Ready && entry.LastReady == nil:
		case isEarlier && len(entry.Fenced) > 0:
			c.report(
				Problem{
					entry.Name, ReasonFieldMissing,
					"a fence refuses new values at " + prose.Few(entry.Fenced) + ", which a later revision removes",
				},
				probe{crd: entry.Name},
			)
		default:
			c.confirmEntry(ctx, entry)
		}
	}
	if len(c.problems) > before {
		c.blockers = append(c.blockers, policy)
	}
}

func (c *check) confirmEntry(ctx context.Context, entry v1alpha1.CRDStatus) {
	needs := v1alpha1.Needs{Versions: entry.Versions, Fields: entry.Fields}
	if !entry.Ready {
		needs = *entry.LastReady
	}
	need := &crdNeed{name: entry.Name, versions: needs.Versions}
	for _, field := range needs.Fields {
		if path, err := fieldpath.Parse(field); err == nil { // the manager has parsed it before
			need.fields = append(need.fields, path)
		}
	}
	isManaged := entry.Owned && entry.Mode == v1alpha1.ModeManage
	if !c.isServed(ctx, entry.Name, need.versions) || !isManaged && len(need.fields) == 0 {
		return
	}
	now, err := c.metadataOf(ctx, entry.Name)
	if c.failed(entry.Name, err) || entry.Ready && len(entry.Fenced) == 0 && generationOf(now) == (generation{entry.UID, entry.Generation}) {
		return
	}
	// It has changed since it was judged. That is fine if it has all that the manager put there.
	crd := c.withFields(ctx, need)
	if crd == nil {
		return
	}
	if fenced := compat.Fenced(&crd.Spec); isManaged && len(fenced) > 0 && len(entry.Fenced) == 0 {
		c.report(
			Problem{entry.Name, ReasonStale, "a fence refuses new values at " + prose.Few(fenced) + ", and the status does not know of it yet"},
			probe{crd: entry.Name},
		)
		return
	}
	record, found := marks.ReadRecord(&crd.ObjectMeta)
	if !entry.Ready {
		record.Types = 0 // those are the newer revision's, and may be what it waits for
	}
	if isManaged && (!found || !record.Expanded(&crd.Spec).Describes(&crd.Spec)) {
		c.report(Problem{entry.Name, ReasonStale, "the CRD was overwritten, and crd-manager has not repaired it yet"}, probe{crd: entry.Name})
		return
	}
	c.isInForce(ctx, crd)
}
