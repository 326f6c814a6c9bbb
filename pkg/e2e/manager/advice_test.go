package manager

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

// requireReadable requires a message to give the server's reason once, and no struct in Go or JSON.
func requireReadable(t *testing.T, message, reason string) {
	t.Helper()
	t.Log(message)
	require.Equal(t, 1, strings.Count(message, reason), "%q in: %s", reason, message)
	require.NotRegexp(t, `\w\{\w*:|\{"|\[\]\w|interface \{\}|\(nil\)|\["`, world.KubectlCommand.ReplaceAllString(message, ""))
}

func TestDeletionThatHangsOnADeadWebhook(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		rules string
		kill  func(*world.Converter)
		after v1alpha1.State
	}{
		"ours, and it fails":       {`{name: "*", adopt: IfUnclaimed}`, func(c *world.Converter) { c.Alive.Store(false) }, v1alpha1.StateCurrent},
		"required, and it is gone": {`{name: "*", mode: Require}`, func(c *world.Converter) { c.Close() }, v1alpha1.StateMissing},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			webhook := w.NewConverter()
			webhook.Alive.Store(true)
			w.Install("old-operator", w.At("v1", world.Size))
			w.StoreWidget("a", "size: 7")
			crd := webhook.Converted(w, world.CertificateOf(webhook.Server))
			w.Overwrite("old-operator", crd)
			w.AwaitSpec(w.Widgets, "v2", "a", "amount: 7")
			test.kill(webhook) // now, or the manager would move the object to where it needs no webhook
			w.Manager()
			w.Release(test.rules, crd)
			w.AwaitCondition(w.Name, v1alpha1.ConditionReady, true)

			uid := w.CRD(w.Widgets).UID
			require.NoError(t, w.CRDs.Delete(w.Ctx, w.Widgets, metav1.DeleteOptions{}))
			var message string
			w.AwaitPolicy(w.Name, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) {
				require.Equal(c, v1alpha1.StateTerminating, status.CRDs[0].State)
				message = status.CRDs[0].Message
				assert.Contains(c, message, "conversion webhook")
			})
			t.Log(message)
			assert.NotContains(t, message, "finalizers")

			w.Follow(message)
			w.Await(w.Widgets, test.after)
			now, err := w.CRDMetadata(w.Widgets)
			assert.True(t, apierrors.IsNotFound(err) || err == nil && now.UID != uid)
		})
	}
}

func TestPlaceholderForACABundle(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		placeholder, rules string
		state              v1alpha1.State
	}{
		"required": {"\n", `{name: "*", mode: Require}`, v1alpha1.StateForeign},
		"adopted":  {"to be injected", world.AdoptAlways, v1alpha1.StateRejected},
	} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			if !w.ServerIsAtLeast("1.31") {
				t.Skip("older API servers serve a CRD whatever its CA")
			}
			webhook := w.NewConverter()
			webhook.Alive.Store(true)
			crd := webhook.Converted(w, []byte(test.placeholder))
			_, err := w.CRDs.Create(w.Ctx, crd, metav1.CreateOptions{FieldManager: "someone"})
			require.NoError(t, err)
			w.Manager()
			w.Release(test.rules, crd)
			entry := w.Await(w.Widgets, test.state, v1alpha1.ReasonNotServed)
			requireReadable(t, entry.Message, "InvalidCABundle")
			assert.False(t, entry.Ready)

			w.Follow(entry.Message)
			w.AwaitCondition(w.Name, v1alpha1.ConditionReady, true)
			assert.Empty(t, compat.CABundle(&w.CRD(w.Widgets).Spec))
			w.Edit("cainjector", w.Widgets, func(crd *fixture.CRD) {
				crd.Spec.Conversion.Webhook.ClientConfig.CABundle = world.CertificateOf(webhook.Server)
			})
			w.StoreWidget("a", "size: 7")
			w.AwaitSpec(w.Widgets, "v2", "a", "amount: 7")
		})
	}
}

func TestContestOverMarkersAlone(t *testing.T) {
	t.Parallel()
	const syncOptions, theirs = "argocd.argoproj.io/sync-options", "ServerSideApply=true"
	for step, follow := range map[string]func(w *world.World, inGit *atomic.Value){
		"to the manifest": func(_ *world.World, inGit *atomic.Value) { inGit.Store(theirs + ",Prune=false,Delete=false") },
		"protect: None": func(w *world.World, _ *atomic.Value) {
			w.SetPolicy(w.Name, "rules: [{name: "+w.Widgets+", mode: Require, protect: None}]")
		},
	} {
		t.Run(step, func(t *testing.T) {
			w := world.Shared(t)
			crd := w.Widget(world.Size)
			crd.Annotations = map[string]string{syncOptions: theirs}
			w.Install("argocd-controller", crd)
			w.Manager()
			w.SetPolicy(w.Name, "rules: [{name: "+w.Widgets+", mode: Require, protect: Prune}]")
			w.Await(w.Widgets, v1alpha1.StateForeign)
			var inGit atomic.Value
			inGit.Store(theirs)
			w.KeepDoing(func(ctx context.Context) {
				_ = w.TryEdit(ctx, "argocd-controller", w.Widgets, func(live *fixture.CRD) { live.Annotations[syncOptions] = inGit.Load().(string) })
			})
			message := w.Await(w.Widgets, v1alpha1.StateContested).Message
			requireReadable(t, message, "argocd-controller")
			assert.NotContains(t, message, "mode: Require")

			require.Contains(t, message, step)
			follow(w, &inGit)
			w.Await(w.Widgets, v1alpha1.StateForeign)
			w.AwaitCondition(w.Name, v1alpha1.ConditionDegraded, false)
		})
	}
}

func TestAdviceNamesThePolicyFile(t *testing.T) {
	w := world.Shared(t)
	w.Install("someone", w.Widget(world.Size, world.Colour))
	w.StoreWidget("a", "size: 1")
	run := func(rule string, crd *fixture.CRD, state v1alpha1.State) string {
		t.Helper()
		file := w.File("policy.yaml",
			world.PolicyYAML(w.Name, fmt.Sprintf("sources: [{directory: %s}], rules: [{name: %s, %s}]", w.Folder(crd), w.Widgets, rule)))
		manager := w.Manager("--policy-file", file)
		w.AwaitOutput(manager, "Serving policies")
		message := w.Await(w.Widgets, state).Message
		t.Log(message)
		require.Zero(t, manager.Stop())
		return message
	}
	message := run("", w.Widget(world.Size, world.Colour, world.Shape), v1alpha1.StateForeign)
	assert.Contains(t, message, "--policy-file")
	adopt := regexp.MustCompile(`adopt: \w+`).FindString(message)
	run(adopt, w.Widget(world.Size, world.Colour, world.Shape), v1alpha1.StateCurrent)

	message = run(adopt, w.Widget(world.Colour, world.Shape), v1alpha1.StateBlocked)
	assert.Contains(t, message, "--policy-file")
	run("accept: ["+regexp.MustCompile(`"FieldRemoved:[^"]+"`).FindString(message)+"]", w.Widget(world.Colour, world.Shape),
		v1alpha1.StateCurrent)
	assert.False(t, w.Has(w.Widgets, "spec.size"))

	t.Log("a policy that was applied by hand is edited in the cluster")
	other := w.Name + "-other"
	w.Install("someone", fixture.Simple(w.CRDName("gadgets"), world.Size))
	w.Manager("--policy-file", filepath.Join(w.Bundles, "policy.yaml"))
	w.SetPolicy(other, "sources: [{directory: "+w.Folder(fixture.Simple(w.CRDName("gadgets"), world.Size+","+world.Colour))+"}]")
	assert.NotContains(t, w.AwaitEntry(other, w.CRDName("gadgets"), v1alpha1.StateForeign).Message, "--policy-file")
}

func TestAdviceNamesFlagsUnderFilename(t *testing.T) {
	t.Parallel()
	for name, theirs := range map[string]func(*fixture.CRD) *fixture.CRD{"unclaimed": (*fixture.CRD).DeepCopy,
		"claimed": world.ClaimedByHelm} {
		t.Run(name, func(t *testing.T) {
			w := world.Shared(t)
			w.Install("someone", theirs(w.Widget(world.Size, world.Colour)))
			w.StoreWidget("a", "size: 1")
			// applyAsTold applies, and then applies again with the flag that the output gives.
			applyAsTold := func(code int, flag string, crd *fixture.CRD) {
				t.Helper()
				path := w.Path(crd)
				output := strings.Join(strings.Fields(w.CLI(code, "apply", "-f", path).Stdout), " ")
				t.Log(output)
				assert.NotRegexp(t, `adopt: |in the policy`, output)
				given := regexp.MustCompile(flag + `[ =]["']?([\w.=:]*\w)`).FindStringSubmatch(output)
				require.NotNil(t, given, output)
				w.CLI(0, "apply", "-f", path, flag, given[1])
				assert.Equal(t, fixture.Stored(crd).Versions, w.CRD(w.Widgets).Spec.Versions)
			}
			applyAsTold(0, "--adopt", w.Widget(world.Size, world.Colour, world.Shape))
			applyAsTold(1, "--accept", w.Widget(world.Colour, world.Shape))
		})
	}
}
