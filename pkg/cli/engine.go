package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/backup"
	"github.com/crd-manager/crd-manager/pkg/internal/display"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// engineFlags are those of every command that updates CRDs.
type engineFlags struct {
	accept                []string
	adopt                 v1alpha1.Adopt
	assumeNewer, rollback bool
	backup                string
	noBackup              bool
	removeAfter           time.Duration
	// all and showValues lengthen the output.
	all, showValues bool
}

func (e *engineFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	choiceVar(flags, &e.adopt, "adopt", "",
		"when to take over an existing CRD (IfUnclaimed for those of a Helm release, unless this is given)", v1alpha1.AdoptNever,
		v1alpha1.AdoptIfUnclaimed, v1alpha1.AdoptAlways)
	flags.BoolVar(&e.assumeNewer, "assume-newer", false,
		"take the source to be newer than the live CRDs; what would harm an object is still held")
	flags.BoolVar(&e.rollback, "rollback", false, "go back to exactly this older source; what would harm an object is still held")
	cmd.MarkFlagsMutuallyExclusive("assume-newer", "rollback")
	flags.StringArrayVar(&e.accept, "accept", nil,
		"[CRD=]FINDING to apply once despite its harm; without CRD=, for every CRD given (repeatable)")
	flags.BoolVar(&e.noBackup, "no-backup", false, "take an accepted loss without saving the harmed objects, and even if they may not be read")
	removeAfterVar(flags, &e.removeAfter, 0)
	flags.BoolVar(&e.all, "all", false, "show each CRD that changes in detail, with every finding, path and object")
	flags.BoolVar(&e.showValues, "show-values", false, "show the values that would be lost; they may be secret")
}

func (e *engineFlags) addBackupTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&e.backup, "backup", "",
		"file that first gets the objects which an accepted change harms (default: a new one in the working folder)")
	cmd.MarkFlagsMutuallyExclusive("backup", "no-backup")
}

// rule leaves adoption to the source's own default, unless --adopt is given.
func (e *engineFlags) rule(cmd *cobra.Command) v1alpha1.Rule {
	rule := v1alpha1.Rule{AssumeNewer: &e.assumeNewer, Rollback: &e.rollback}
	if cmd.Flags().Changed("adopt") {
		rule.Adopt = e.adopt
	}
	return rule
}

func (e *engineFlags) options(cmd *cobra.Command) oneshot.Options {
	options := oneshot.Options{
		ShowValues: e.showValues, Progress: display.Progress(cmd.ErrOrStderr()),
		Lost: func(policy string, loss reconcile.Loss) { loss.Log(logrus.WithField("policy", policy)) },
	}
	if !e.noBackup {
		options.BackupFile = cmp.Or(e.backup, backup.DefaultFile(time.Now()))
	}
	if cmd.Flags().Changed("remove-after") {
		options.RemoveAfter = &e.removeAfter
	}
	return options
}

// acceptByCRD parses --accept. Ids that name no CRD are under the empty name.
func acceptByCRD(ids []string, crds []*manifest.CRD) (map[string][]string, error) {
	accepted := map[string][]string{}
	for _, id := range ids {
		crd := ""
		if name, rest, found := strings.Cut(id, "="); found && !strings.Contains(name, ":") {
			crd, id = name, rest
			if !slices.ContainsFunc(crds, func(given *manifest.CRD) bool { return given.Name == crd }) {
				return nil, fmt.Errorf("--accept: the files define no CRD %q", crd)
			}
		}
		if _, err := compat.ParseAccepted([]string{id}); err != nil {
			return nil, fmt.Errorf("--accept: %w", err)
		}
		accepted[crd] = append(accepted[crd], id)
	}
	return accepted, nil
}
