package admission_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/admission"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/schema/compat"
)

const keptColour = "what this update removes or tightens: FieldRemoved:spec.colour"

func TestWhatIsStored(t *testing.T) {
	const small = "size: {type: integer, maximum: 10},"
	for _, test := range []struct {
		name, live, sent, stored string
		accepted                 compat.Accepted
		// kept is empty if the writer gets no warning.
		kept string
	}{
		{name: "no change", live: size, sent: size, stored: size},
		{name: "an addition", live: size, sent: size + shape, stored: size + shape},
		{name: "a removal", live: size + colour, sent: size, stored: size + colour, kept: keptColour},
		{name: "both", live: size + colour, sent: size + shape, stored: size + colour + shape, kept: keptColour},
		{
			name: "a tighter bound", live: size, sent: small, stored: size,
			kept: "what this update removes or tightens: BoundTightened:spec.size",
		},
		{
			name: "a looser bound", live: small, sent: size, stored: small,
			kept: "the validation that this update relaxes",
		},
		{
			name: "a field whose removal a rule accepts", live: size, sent: size + colour, stored: size,
			accepted: compat.Accepted{{Finding: compat.Finding{Kind: compat.FieldRemoved, Subject: "spec.colour"}}},
			kept:     "the validation that this update relaxes",
		},
		{
			name: "an addition that no valid spec holds", live: size, stored: size,
			sent: size + "shape: {type: string, default: 1}",
			kept: "the whole spec, since no valid one holds both it and this update",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := newReview(t, v1(test.live), v1(test.sent))
			r.accepted = test.accepted
			response, stored := r.ask()
			assert.Equal(t, v1(test.stored).Spec, stored.Spec)
			if test.kept == "" {
				assert.Empty(t, response.Warnings)
				assert.Empty(t, r.prevented)
				return
			}
			assert.Equal(t, []string{
				"crd-manager kept " + test.kept,
				"policy shop has protect: Schema, since a narrower schema drops stored values. To write it as it is: " +
					"kubectl annotate crd widgets.example.com crdmanager.cattle.io/allow-narrowing=true",
			}, response.Warnings)
			want := admission.Prevention{Policy: "shop", CRD: widgets, Writer: "old-operator", Kept: test.kept}
			assert.Equal(t, []admission.Prevention{want}, r.prevented)
		})
	}
}

func TestWritesThatPassUntouched(t *testing.T) {
	for name, setUp := range map[string]func(*review){
		"by a manager":     func(r *review) { r.options.FieldManager = marks.FieldManager },
		"by k3s":           func(r *review) { r.options.FieldManager = "k3s-supervisor@node" },
		"by a k3s account": func(r *review) { r.request.UserInfo.Username = "system:k3s-supervisor" },
		"by rke2's":        func(r *review) { r.request.UserInfo.Username = "system:rke2-supervisor" },
		"by k3s, which names no field manager": func(r *review) {
			r.options.FieldManager = ""
			r.sent.ManagedFields = specWrittenBy("k3s")
		},
		"by an unknown writer of the distribution's CRD": func(r *review) {
			r.options.FieldManager = ""
			r.live.Labels = nil
		},
		"that a person lets through": func(r *review) {
			r.sent.Annotations = map[string]string{v1alpha1.AnnotationAllowNarrowing: "true"}
		},
		"that no policy covers": func(r *review) { r.policy = "" },
		"that create":           func(r *review) { r.request.Operation = admissionv1.Create },
		"of the status":         func(r *review) { r.request.SubResource = "status" },
		"of another resource":   func(r *review) { r.request.Resource.Resource = "widgets" },
	} {
		t.Run(name, func(t *testing.T) {
			r := newNarrowing(t)
			setUp(r)
			response, _ := r.ask()
			assert.Empty(t, string(response.Patch))
			assert.Empty(t, response.Warnings)
			assert.Empty(t, r.prevented)
		})
	}
}

func TestWriterThatNamesNoFieldManager(t *testing.T) {
	for writer, setUp := range map[string]func(*review){
		"federator": func(r *review) { r.sent.ManagedFields = specWrittenBy("federator") },
		"alice":     func(*review) {},
	} {
		r := newNarrowing(t)
		r.options.FieldManager = ""
		setUp(r)
		r.ask()
		require.Len(t, r.prevented, 1, writer)
		assert.Equal(t, writer, r.prevented[0].Writer)
	}
}

// Such a write changes no version, so managedFields still name whoever wrote them before.
func TestWriterIsNotTakenForTheLastOne(t *testing.T) {
	r := newReview(t, v1(size), v1(size))
	r.options.FieldManager = ""
	r.sent.ManagedFields = specWrittenBy(marks.FieldManager)
	_, stored := r.ask()
	assert.Equal(t, r.live.Labels, stored.Labels)
}

func TestOnlyAWriteThatIsStoredCounts(t *testing.T) {
	t.Run("a dry run", func(t *testing.T) {
		r := newNarrowing(t)
		r.request.DryRun = new(true)
		response, stored := r.ask()
		assert.Equal(t, r.live.Spec, stored.Spec)
		assert.NotEmpty(t, response.Warnings)
		assert.Empty(t, r.prevented)
	})
	t.Run("the API server gives up meanwhile", func(t *testing.T) {
		r := newNarrowing(t)
		ctx, giveUp := context.WithCancel(t.Context())
		defer giveUp()
		r.ctx, r.whileAnswering = ctx, giveUp
		r.ask()
		assert.Empty(t, r.prevented)
	})
}

func TestOurMarksArePutBack(t *testing.T) {
	r := newNarrowing(t)
	marks.Protect(&r.live.ObjectMeta, v1alpha1.ProtectSchema)
	r.live.ManagedFields = specWrittenBy(marks.FieldManager)
	r.sent.ManagedFields = specWrittenBy("old-operator")
	r.sent.Labels = map[string]string{"theirs": "yes"}
	_, stored := r.ask()
	assert.Subset(t, stored.Labels, r.live.Labels)
	assert.Equal(t, "yes", stored.Labels["theirs"])
	assert.Equal(t, r.live.Annotations, stored.Annotations)
	assert.Equal(t, marks.FieldManager, marks.SpecWriter(&stored.ObjectMeta), "the spec is not the writer's")
}

// The record of a create has no UID, and counts only by our managedFields.
func TestRecordOutlastsAReplacement(t *testing.T) {
	r := newReview(t, v1(size), v1(size+shape))
	marks.Record{Sources: []string{"first"}}.Write(&r.live.ObjectMeta)
	r.live.CreationTimestamp = metav1.Now()
	r.live.ManagedFields = []metav1.ManagedFieldsEntry{{
		Manager: marks.FieldManager, Time: &r.live.CreationTimestamp,
		FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:annotations":{"f:` + v1alpha1.AnnotationRecord + `":{}}}}`),
	}}
	_, stored := r.ask()
	record, found := marks.ReadRecord(&stored.ObjectMeta)
	require.True(t, found)
	assert.Equal(t, []string{"first"}, record.Sources)
}

func TestWarningIsShort(t *testing.T) {
	long := strings.Repeat("x", 300)
	r := newReview(t, v1(size+long+": {type: string}"), v1(size))
	response, _ := r.ask()
	require.NotEmpty(t, response.Warnings)
	assert.Contains(t, response.Warnings[0], "FieldRemoved:spec.xxx")
	assert.LessOrEqual(t, len(response.Warnings[0]), 256)
}

func TestUpdateThatCannotBeReadIsLetThrough(t *testing.T) {
	r := newNarrowing(t)
	r.request.Object.Raw = []byte(`{"spec": "text"}`)
	response, _ := r.ask()
	assert.Empty(t, response.Patch)
	require.Len(t, response.Warnings, 1)
	assert.Contains(t, response.Warnings[0], "crd-manager cannot read this update, and lets it through: ")
}

func TestBodyThatIsNoReview(t *testing.T) {
	for name, body := range map[string]string{
		"no JSON":    "text",
		"no request": "{}",
		"too large":  `{"request": {"name": "` + strings.Repeat("x", 8<<20) + `"}}`,
	} {
		response := newNarrowing(t).post([]byte(body))
		assert.Equal(t, http.StatusBadRequest, response.Code, name)
		assert.Equal(t, "the body is no AdmissionReview with a request\n", response.Body.String(), name)
	}
}
