// Package status turns the statuses of a policy's CRDs into its status and its Events.
// It does no I/O.
package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
)

// Entry is the status of one CRD, with every finding and nothing cut short.
func Entry(crd plan.Status, guarded bool) v1alpha1.CRDStatus {
	entry := v1alpha1.CRDStatus{
		Name: crd.Name, UID: crd.UID, Generation: crd.Generation,
		Mode: crd.Mode, State: crd.State, Ready: crd.Ready, Optional: crd.Optional,
		Versions: crd.Versions, Fields: crd.Fields, Owned: crd.Owned, Owner: crd.Owner,
		Reason: crd.Reason, Message: crd.Message, Degraded: crd.Degraded, Migration: crd.Migration,
		Protection: v1alpha1.ProtectionNone, Behind: crd.IsBehind(), Direction: crd.Judged.Direction, DirectionSign: crd.Judged.Sign,
	}
	entry.Kept, entry.Spent, entry.Record = crd.Kept, crd.Spent, crd.Record
	if !crd.RemoveAt.IsZero() {
		entry.RemoveAt = new(metav1.NewTime(crd.RemoveAt).Rfc3339Copy())
	}
	for _, path := range crd.Fenced[:min(len(crd.Fenced), maxFindingsPerCRD)] {
		entry.Fenced = append(entry.Fenced, path.String())
	}
	if crd.Provided.UID != "" {
		entry.Provided = crd.Provided.String()
	}
	switch {
	case guarded && crd.IsLocked:
		entry.Protection = v1alpha1.ProtectionEnforced
	case crd.HasMarkers:
		entry.Protection = v1alpha1.ProtectionMarkers
		if crd.HelmRelease != "" {
			entry.Message = strings.TrimSpace(fmt.Sprintf("%s Uninstalling %s can still delete this CRD if the release lists it: "+
				"only protect: Delete with the chart's guard stops that.", entry.Message, crd.HelmRelease))
		}
	}
	for _, finding := range crd.Findings {
		if crd.State == v1alpha1.StateCurrent && finding.Tally() == nil {
			continue // it is in Kept
		}
		item := v1alpha1.Finding{ID: finding.ID(), Message: finding.Sentence()}
		if finding.Holds() && !finding.IsStuck() {
			item.Accept = finding.Accept
		}
		if tally := finding.Tally(); tally != nil {
			item.Count, item.Objects = tally.Count, tally.Objects
		}
		entry.Findings = append(entry.Findings, item)
	}
	for _, gap := range crd.Gaps {
		if !slices.ContainsFunc(entry.Findings, func(f v1alpha1.Finding) bool { return f.ID == gap.ID() }) {
			entry.Findings = append(entry.Findings, v1alpha1.Finding{ID: gap.ID(), Message: "the live CRD lacks " + gap.String()})
		}
	}
	return entry
}

func addSchemaProtection(entry *v1alpha1.CRDStatus, protection plan.SchemaProtection, webhookProblem string) {
	if protection.State == v1alpha1.SchemaEnforced && webhookProblem != "" {
		protection = plan.SchemaProtection{State: v1alpha1.SchemaInactive, Why: webhookProblem}
	}
	switch entry.SchemaProtection = protection.State; protection.State {
	case v1alpha1.SchemaInactive:
		entry.Message = strings.TrimSpace(entry.Message + " The level protect: Schema is not in force: " + protection.Why + ".")
	case v1alpha1.SchemaNotApplicable:
		entry.Message = strings.TrimSpace(entry.Message + " The level protect: Schema does not apply: " + protection.Why + ".")
	}
}

// remember carries over what only the last status knows.
func remember(entry *v1alpha1.CRDStatus, last v1alpha1.CRDStatus, now metav1.Time) {
	entry.RecreatedAt, entry.Provided = last.RecreatedAt, cmp.Or(entry.Provided, last.Provided)
	if !entry.Ready {
		if entry.LastReady = last.LastReady; last.Ready {
			entry.LastReady = &v1alpha1.Needs{Versions: last.Versions, Fields: last.Fields}
		}
	}
	if entry.UID == "" {
		// The CRD is missing, or has not been looked at yet.
		entry.UID, entry.Record = last.UID, cmp.Or(entry.Record, last.Record)
	} else if last.UID != "" && last.UID != entry.UID {
		entry.RecreatedAt = &now
	}
}
