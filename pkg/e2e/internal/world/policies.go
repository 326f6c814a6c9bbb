package world

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/fixture"
)

func PolicyYAML(name, spec string) string {
	return "apiVersion: crdmanager.cattle.io/v1alpha1\nkind: CRDPolicy\nmetadata: {name: " + name + "}\nspec: {" + spec + "}\n"
}

// AwaitNotes waits until the notes with this reason are about exactly these subjects. A note is no alarm.
func (w *World) AwaitNotes(reason string, subjects ...string) (notes []v1alpha1.Note) {
	w.T.Helper()
	w.AwaitPolicy(w.Name, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) {
		notes = slices.DeleteFunc(status.Notes, func(note v1alpha1.Note) bool { return note.Reason != reason })
		var found []string
		for _, note := range notes {
			found = append(found, note.Subject)
		}
		assert.ElementsMatch(c, subjects, found)
		assert.True(c, meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady))
		assert.True(c, meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionDegraded))
	})
	return notes
}

// SetPolicy creates or replaces a policy, from its spec in YAML. Its manager is this world's by default.
func (w *World) SetPolicy(name, spec string) {
	w.T.Helper()
	wanted := v1alpha1.CRDPolicySpec{Manager: w.Name}
	require.NoError(w.T, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &wanted))
	w.Eventually(func(c *assert.CollectT) { // until the kind exists, and past conflicts
		policy, err := w.Policies.Get(w.Ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			_, err = w.Policies.Create(w.Ctx, &v1alpha1.CRDPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: wanted}, metav1.CreateOptions{})
		} else if err == nil {
			policy.Spec = wanted
			_, err = w.Policies.Update(w.Ctx, policy, metav1.UpdateOptions{})
		}
		assert.NoError(c, err)
	})
}

// Folder writes CRDs into a new folder under the bundle folder, and returns its name.
func (w *World) Folder(crds ...*fixture.CRD) string {
	w.T.Helper()
	w.Releases++
	name := fmt.Sprint("release-", w.Releases)
	w.File(name+"/crds.yaml", fixture.YAML(crds...))
	return name
}

// Path is folder for -f.
func (w *World) Path(crds ...*fixture.CRD) string { return filepath.Join(w.Bundles, w.Folder(crds...)) }

// Release makes the CRDs the source of this world's policy, with rules in YAML.
func (w *World) Release(rules string, crds ...*fixture.CRD) {
	w.T.Helper()
	w.SetPolicy(w.Name, fmt.Sprintf("sources: [{directory: %s}], rules: [%s]", w.Folder(crds...), rules))
}

// AwaitPolicy waits until the status of the policy's latest spec passes the check.
func (w *World) AwaitPolicy(name string, check func(*assert.CollectT, v1alpha1.CRDPolicyStatus)) (status v1alpha1.CRDPolicyStatus) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) {
		policy, err := w.Policies.Get(w.Ctx, name, metav1.GetOptions{})
		require.NoError(c, err)
		require.Equal(c, policy.Generation, policy.Status.ObservedGeneration)
		status = policy.Status
		check(c, status)
	})
	return status
}

func (w *World) AwaitCondition(policy, kind string, holds bool) metav1.Condition {
	w.T.Helper()
	status := w.AwaitPolicy(policy, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) {
		assert.Equal(c, holds, meta.IsStatusConditionTrue(status.Conditions, kind), "%+v", status)
	})
	return *meta.FindStatusCondition(status.Conditions, kind)
}

// AwaitEntry waits until a policy gives the CRD, as it is now, the state and, if given, the reason.
func (w *World) AwaitEntry(policy, crd string, state v1alpha1.State, reason ...string) v1alpha1.CRDStatus {
	w.T.Helper()
	return w.AwaitPolicy(policy, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) {
		entry := status.ByName()[crd]
		require.Equal(c, state, entry.State, "%+v", entry)
		if len(reason) > 0 {
			require.Equal(c, reason[0], entry.Reason, "%+v", entry)
		}
		if live, err := w.CRDMetadata(crd); err == nil {
			require.Equal(c, live.UID, entry.UID)
			require.Equal(c, live.Generation, entry.Generation)
		}
	}).ByName()[crd]
}

// Await is awaitEntry for this world's policy.
func (w *World) Await(crd string, state v1alpha1.State, reason ...string) v1alpha1.CRDStatus {
	w.T.Helper()
	return w.AwaitEntry(w.Name, crd, state, reason...)
}

func (w *World) AwaitSchemaProtection(policy, crd string, state v1alpha1.SchemaProtection, why string) {
	w.T.Helper()
	w.AwaitPolicy(policy, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) {
		assert.Equal(c, state, status.ByName()[crd].SchemaProtection)
		assert.Contains(c, status.ByName()[crd].Message, why)
	})
}

func (w *World) AwaitEvent(policy, reason string) (event corev1.Event) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) {
		list, err := w.Kube.CoreV1().Events(
			"",
		).List(w.Ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + policy + ",reason=" + reason})
		require.NoError(c, err)
		require.NotEmpty(c, list.Items)
		event = list.Items[0]
	})
	return event
}

func (w *World) AwaitSourceFailure(cause string) v1alpha1.CRDPolicyStatus {
	w.T.Helper()
	return w.AwaitPolicy(w.Name, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) {
		degraded := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionDegraded)
		assert.Equal(c, v1alpha1.ReasonSourceFailed, degraded.Reason)
		assert.Contains(c, degraded.Message, cause)
	})
}

const AdoptAlways = `{name: "*", adopt: Always}`

// AwaitRest waits until this world's policy has come to rest on the CRD as it is now.
func (w *World) AwaitRest(crd string) v1alpha1.CRDStatus {
	w.T.Helper()
	return w.AwaitPolicy(w.Name, func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) {
		entry := status.ByName()[crd]
		live, err := w.CRDMetadata(crd)
		require.NoError(c, err)
		require.Equal(c, [2]string{string(live.UID), fmt.Sprint(live.Generation)}, [2]string{string(entry.UID), fmt.Sprint(entry.Generation)})
		require.NotContains(c, []string{v1alpha1.ReasonWriting, v1alpha1.ReasonInspecting}, entry.Reason)
	}).ByName()[crd]
}
