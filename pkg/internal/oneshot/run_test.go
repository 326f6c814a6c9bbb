package oneshot_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture/fakeserver"
	"github.com/crd-manager/crd-manager/pkg/internal/oneshot"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/source/manifest"
)

// The commands exit 0 if the report is OK, and 1 if it is not.
func TestWhenARunIsOK(t *testing.T) {
	ruled := func(c *cluster, rule string, set *manifest.Set) oneshot.Job {
		job := oneshot.PolicyJob(c.policy("rules: [{name: widgets.example.com, "+rule+"}]", ""))
		job.Files = set
		return job
	}
	for _, test := range []struct {
		name                   string
		job                    func(*cluster) oneshot.Job
		state                  v1alpha1.State
		ok, okIfStrict, behind bool
	}{{
		name:  "a new CRD",
		job:   func(*cluster) oneshot.Job { return filesJob(size) },
		state: v1alpha1.StateCurrent, ok: true, okIfStrict: true,
	}, {
		name: "an update that would lose a value",
		job: func(c *cluster) oneshot.Job {
			c.apply(size + colour)
			c.Put(fixture.Object(widgets, "v1", "a", "colour: red"))
			return filesJob(size)
		},
		state: v1alpha1.StateBlocked,
	}, {
		name: "an older source",
		job: func(c *cluster) oneshot.Job {
			c.apply(size)
			c.apply(size + colour)
			return filesJob(size)
		},
		state: v1alpha1.StateAhead, ok: true,
	}, {
		name: "someone else's CRD",
		job: func(c *cluster) oneshot.Job {
			c.SetCRD(fixture.Simple(widgets, size))
			return filesJob(size)
		},
		state: v1alpha1.StateForeign, ok: true,
	}, {
		name: "someone else's CRD that lacks a field",
		job: func(c *cluster) oneshot.Job {
			c.SetCRD(fixture.Simple(widgets, size))
			return filesJob(size + colour)
		},
		state: v1alpha1.StateForeign, ok: true, behind: true,
	}, {
		name: "a required CRD",
		job: func(c *cluster) oneshot.Job {
			c.SetCRD(fixture.Simple(widgets, size))
			return ruled(c, "mode: Require", files(size))
		},
		state: v1alpha1.StateForeign, ok: true, okIfStrict: true,
	}, {
		name: "a required CRD that lacks a field",
		job: func(c *cluster) oneshot.Job {
			c.SetCRD(fixture.Simple(widgets, size))
			return ruled(c, "mode: Require", files(size+colour))
		},
		state: v1alpha1.StateForeign, ok: true, behind: true,
	}, {
		name: "a CRD that is only ever created, and lacks a field",
		job: func(c *cluster) oneshot.Job {
			c.SetCRD(fixture.Simple(widgets, size))
			return ruled(c, "mode: CreateOnly, adopt: Always", files(size+colour))
		},
		state: v1alpha1.StateCurrent, ok: true, behind: true,
	}, {
		name:  "a required CRD that is missing",
		job:   func(c *cluster) oneshot.Job { return ruled(c, "mode: Require", files(size)) },
		state: v1alpha1.StateMissing,
	}, {
		name:  "an optional one that is missing",
		job:   func(c *cluster) oneshot.Job { return ruled(c, "mode: Require, optional: true", files(size)) },
		state: v1alpha1.StateMissing, ok: true, okIfStrict: true,
	}} {
		run(t, test.name, func(t *testing.T, c *cluster) {
			job := test.job(c)
			strict := c.run(oneshot.Options{DryRun: true, Strict: true}, job)
			assert.Equal(t, test.okIfStrict, strict.OK(), "with --strict")
			planned := c.run(oneshot.Options{DryRun: true}, job)
			assert.Empty(t, c.writes())
			applied := c.run(oneshot.Options{}, job)
			for command, report := range map[string]*oneshot.Report{"plan": planned, "apply": applied} {
				require.NoError(t, report.Err(), command)
				require.Len(t, report.CRDs, 1, command)
				assert.Equal(t, test.state, report.CRDs[0].State, command)
				assert.Equal(t, test.behind, report.CRDs[0].Behind, command)
				assert.Equal(t, test.ok, report.OK(), command)
			}
		})
	}
}

func TestWhatAReportSaysOfThePolicy(t *testing.T) {
	run(t, "a glob matches nothing", func(t *testing.T, c *cluster) {
		job := oneshot.PolicyJob(c.policy(`rules: [{name: "*.example.org"}]`, ""))
		set := files(size)
		set.Skipped = 2
		report := c.run(oneshot.Options{Load: loading(set, nil)}, job)
		assert.Equal(t, []string{"*.example.org"}, report.Unmatched)
		assert.Equal(t, 2, report.Skipped)
		assert.False(t, report.OK())
	})
	run(t, "a CRD has left it", func(t *testing.T, c *cluster) {
		c.installFor("shop", size)
		report := c.run(oneshot.Options{Load: loading(&manifest.Set{}, nil)}, oneshot.PolicyJob(c.policy("", "")))
		require.Len(t, report.Notes, 1)
		assert.Equal(t, v1alpha1.NoteRetired, report.Notes[0].Reason)
		assert.Equal(t, widgets, report.Notes[0].Subject)
	})
}

func TestRunThatCannotStartWritesNothing(t *testing.T) {
	run(t, "the source of a later policy is broken", func(t *testing.T, c *cluster) {
		options := oneshot.Options{Load: loading(nil, errors.New("no such folder"))}
		_, err := c.tryRun(options, filesJob(size), oneshot.PolicyJob(c.policy("", "")))
		require.EqualError(t, err, "policy shop: no such folder")
		assert.Empty(t, c.writes())
	})
	run(t, "a manager serves a policy of that name", func(t *testing.T, c *cluster) {
		c.setPolicies(c.policy("", managesWidgets))
		_, err := c.tryRun(oneshot.Options{Load: loading(files(size), nil)}, oneshot.PolicyJob(c.policy("", "")))
		require.EqualError(t, err, "policy shop: a CRDPolicy of this name is in the cluster, "+
			"and its manager does the writing; change that policy instead")
		assert.Empty(t, c.writes())
	})
	run(t, "policies may not be listed", func(t *testing.T, c *cluster) {
		c.answers[policiesPath] = http.StatusForbidden
		_, err := c.tryRun(oneshot.Options{}, filesJob(size))
		require.ErrorContains(t, err, "finding out which CRDs belong to a policy: ")
		assert.Empty(t, c.writes())
	})
}

func TestCRDOfAnotherPolicyIsLeftToIt(t *testing.T) {
	adopting := func() oneshot.Job {
		return oneshot.FilesJob(files(size), v1alpha1.Rule{Adopt: v1alpha1.AdoptAlways}, nil)
	}
	for reason, leaseAge := range map[string]time.Duration{
		v1alpha1.ReasonClaimed: time.Second, v1alpha1.ReasonOwnerGone: time.Hour,
	} {
		run(t, reason, func(t *testing.T, c *cluster) {
			c.installFor("shop", size)
			c.setPolicies(c.policy("", managesWidgets))
			c.setLease(leaseAge)
			report := c.run(oneshot.Options{}, adopting())
			assert.Equal(t, reason, report.CRDs[0].Reason)
			assert.Equal(t, "policy shop", report.CRDs[0].Owner)
			assert.True(t, report.OK())
			assert.Empty(t, c.writes())
		})
	}
	run(t, "by an operator that may not list policies", func(t *testing.T, c *cluster) {
		c.installFor("shop", size)
		c.answers[policiesPath] = http.StatusForbidden
		job := adopting()
		job.Origin = plan.FromGo
		assert.Equal(t, "policy shop", c.run(oneshot.Options{}, job).CRDs[0].Owner)
		assert.Empty(t, c.writes())
	})
	run(t, "unless that no longer lists it", func(t *testing.T, c *cluster) {
		c.installFor("shop", size)
		c.setPolicies(c.policy("", "crds: []"))
		c.run(oneshot.Options{}, adopting())
		assert.Equal(t, "manual", c.CRD().Labels[v1alpha1.LabelPolicy])
	})
}

func TestFailingRequests(t *testing.T) {
	failFor := func(c *cluster, duration time.Duration) {
		end := time.Now().Add(duration)
		c.Intercept = func(fakeserver.Request) error {
			if time.Now().Before(end) {
				return apierrors.NewServiceUnavailable("etcd is down")
			}
			return nil
		}
	}
	run(t, "are tried again", func(t *testing.T, c *cluster) {
		failFor(c, 10*time.Second)
		report := c.run(oneshot.Options{}, filesJob(size))
		require.NoError(t, report.Err())
		assert.True(t, report.OK())
		assert.NotNil(t, c.CRD())
	})
	run(t, "include a list of policies whose kind is not served yet", func(t *testing.T, c *cluster) {
		c.installFor("shop", size)
		c.setPolicies(c.policy("", managesWidgets))
		c.setLease(time.Second)
		c.policiesServedAt = time.Now().Add(time.Second)
		assert.Equal(t, v1alpha1.ReasonClaimed, c.run(oneshot.Options{}, filesJob(size)).CRDs[0].Reason)
	})
	run(t, "leave no way to find out in the end", func(t *testing.T, c *cluster) {
		failFor(c, time.Hour)
		start := time.Now()
		report := c.run(oneshot.Options{}, filesJob(size))
		require.ErrorContains(t, report.Err(), "etcd is down")
		assert.False(t, report.OK())
		assert.Less(t, time.Since(start), 2*time.Minute)
	})
}

func TestHarmedValues(t *testing.T) {
	inUse := func(c *cluster) {
		c.apply(size + colour)
		c.Put(fixture.Object(widgets, "v1", "a", "colour: crimson"))
	}
	run(t, "are in the report only if asked for", func(t *testing.T, c *cluster) {
		inUse(c)
		findings := func(options oneshot.Options) string {
			text, err := json.Marshal(c.run(options, filesJob(size)).CRDs[0].Changes)
			require.NoError(t, err)
			return string(text)
		}
		hidden := findings(oneshot.Options{DryRun: true})
		assert.Contains(t, hidden, "default/a")
		assert.NotContains(t, hidden, "crimson")
		assert.Contains(t, findings(oneshot.Options{DryRun: true, ShowValues: true}), "crimson")
	})
	run(t, "are saved in the backup file", func(t *testing.T, c *cluster) {
		inUse(c)
		file := filepath.Join(t.TempDir(), "backup.yaml")
		report := c.run(oneshot.Options{BackupFile: file}, filesJob(size, "FieldRemoved:spec.colour"))
		assert.True(t, report.OK())
		assert.Equal(t, []string{file}, report.CRDs[0].Backups)
		saved, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.Contains(t, string(saved), "colour: crimson")
	})
}

func TestFilesJobHasARuleForEachCRD(t *testing.T) {
	set := files(size)
	set.CRDs = append(set.CRDs, fixture.Source(fixture.Simple("gadgets.example.com", size)))
	accept := map[string][]string{"": {"FieldRemoved:status"}, widgets: {"FieldRemoved:spec.colour"}}
	policy := oneshot.FilesJob(set, v1alpha1.Rule{Adopt: v1alpha1.AdoptIfUnclaimed, AssumeNewer: new(true)}, accept).Policy
	assert.Equal(t, "manual", policy.Name)
	assert.Equal(t, []v1alpha1.Rule{{
		Name: widgets, Adopt: v1alpha1.AdoptIfUnclaimed, AssumeNewer: new(true),
		Accept: []string{"FieldRemoved:status", "FieldRemoved:spec.colour"},
	}, {
		Name: "gadgets.example.com", Adopt: v1alpha1.AdoptIfUnclaimed, AssumeNewer: new(true),
		Accept: []string{"FieldRemoved:status"},
	}}, policy.Spec.Rules)
}
