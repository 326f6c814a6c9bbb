package status

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
)

// A status has to fit into etcd with 2,000 CRDs in trouble, and be readable with one.
const (
	maxFindingsPerCRD = 10
	maxKeptPerCRD     = 50
	maxFindings       = 200
	maxObjects        = 3
	maxText           = 1024
	maxTextInAll      = 400_000
	// maxPolicy is etcd's default limit, less room for the conditions and managedFields.
	maxPolicy = 1400 << 10
)

// fit cuts the status down until the whole policy can be stored, and reports whether it can.
// What gates need goes last, and then all of it: half a list would let them open wrongly.
func fit(policy *v1alpha1.CRDPolicy, status *v1alpha1.CRDPolicyStatus) bool {
	room := maxPolicy - sizeOf(policy.Spec) - sizeOf(policy.Annotations)
	for _, shrink := range []func(){
		func() { clip(status.CRDs, min(maxText, maxTextInAll/max(1, len(status.CRDs))), maxFindings) },
		func() { shareNeeds(status) },
		func() { dropRecords(status, room) },
		func() { clip(status.CRDs, 0, 0) },
	} {
		if shrink(); sizeOf(status) <= room {
			return true
		}
	}
	status.CRDs, status.SharedNeeds, status.Notes, status.ReadyRevisions, status.Sources = nil, nil, nil, nil, nil
	return false
}

func sizeOf[T any](value T) int {
	text, _ := json.Marshal(value) // API types always encode
	return len(text)
}

func clip(entries []v1alpha1.CRDStatus, textLimit, findingsLeft int) {
	keptLeft := findingsLeft * maxKeptPerCRD / maxFindingsPerCRD
	for i := range entries {
		entry := &entries[i]
		entry.Message, entry.DirectionSign = prose.Clip(entry.Message, textLimit), prose.Clip(entry.DirectionSign, textLimit)
		entry.Findings = slices.Clone(entry.Findings[:min(len(entry.Findings), maxFindingsPerCRD, findingsLeft)])
		findingsLeft -= len(entry.Findings)
		entry.Kept = slices.Clone(entry.Kept[:min(len(entry.Kept), maxKeptPerCRD, keptLeft)])
		entry.Spent = entry.Spent[:min(len(entry.Spent), maxFindingsPerCRD, keptLeft-len(entry.Kept))]
		keptLeft -= len(entry.Kept) + len(entry.Spent)
		for j := range entry.Kept {
			entry.Kept[j].ID = prose.Clip(entry.Kept[j].ID, maxText/2)
		}
		for j := range entry.Findings {
			finding := &entry.Findings[j]
			finding.ID, finding.Message = prose.Clip(finding.ID, maxText/2), prose.Clip(finding.Message, maxText/2)
			if len(finding.Accept) > maxText/2 {
				finding.Accept = "" // half of it would not work
			}
			finding.Objects = finding.Objects[:min(len(finding.Objects), maxObjects)]
		}
	}
}

// shareNeeds stores each list of versions and fields once, since one glob can give it to every CRD.
// Short lists of versions stay in their entries too, for the gates of earlier releases.
func shareNeeds(status *v1alpha1.CRDPolicyStatus) {
	const shortVersions = 40
	positions := map[string]int{}
	share := func(needs v1alpha1.Needs) (versions []string, position int) {
		key := fmt.Sprintf("%q%q", needs.Versions, needs.Fields)
		if len(strings.Join(needs.Versions, ",")) <= shortVersions {
			if versions = needs.Versions; len(needs.Fields) == 0 {
				return versions, 0
			}
		}
		if positions[key] == 0 {
			status.SharedNeeds = append(status.SharedNeeds, needs)
			positions[key] = len(status.SharedNeeds)
		}
		return versions, positions[key]
	}
	for i := range status.CRDs {
		entry := &status.CRDs[i]
		entry.Versions, entry.SharedNeeds = share(v1alpha1.Needs{Versions: entry.Versions, Fields: entry.Fields})
		entry.Fields = nil
		if entry.LastReady != nil {
			last := &v1alpha1.Needs{}
			last.Versions, entry.SharedLastReady = share(*entry.LastReady)
			entry.LastReady = last
		}
	}
}

// dropRecords leaves out the largest copies of records, until the status fits. The CRDs still have their own.
func dropRecords(status *v1alpha1.CRDPolicyStatus, room int) {
	for excess := sizeOf(status) - room; excess > 0; {
		largest := &v1alpha1.CRDStatus{}
		for i := range status.CRDs {
			if len(status.CRDs[i].Record) > len(largest.Record) {
				largest = &status.CRDs[i]
			}
		}
		if largest.Record == "" {
			return
		}
		excess, largest.Record = excess-len(largest.Record), ""
	}
}
