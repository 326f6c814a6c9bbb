package refusal

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func TestWithoutValue(t *testing.T) {
	for message, want := range map[string]string{
		`Invalid value: "a: \"b\"": too short`:                           "Invalid value: too short",
		`Invalid value: -1.5: must be positive`:                          "Invalid value: must be positive",
		`Invalid value: true: must be off`:                               "Invalid value: must be off",
		`Invalid value: {"a":"b: }"}: bad`:                               "Invalid value: bad",
		`Invalid value: ["v1"]: bad`:                                     "Invalid value: bad",
		`Invalid value: map[string]interface {}{"a":"b"}: bad`:           "Invalid value: bad",
		`Invalid value: apiextensions.Rule{Rule:"a", X:(*int)(nil)}: no`: "Invalid value: no",
		`Invalid value: []string(nil): bad`:                              "Invalid value: bad",
		`Invalid value: "x": a in body must be of type date: "x"`:        "Invalid value: a in body must be of type date",
		`Duplicate value: "x"`:                                           "Duplicate value",
		// The server left these values out.
		`Invalid value: immutable`:                       "Invalid value: immutable",
		`Invalid value: failed rule: self.a > 1`:         "Invalid value: failed rule: self.a > 1",
		`Invalid value: "a" must be set`:                 `Invalid value: "a" must be set`,
		`Invalid value: 2 replicas are needed (or more)`: "Invalid value: 2 replicas are needed (or more)",
	} {
		assert.Equal(t, want, withoutValue(message, false), message)
	}
}

func TestWebhookThatListsFieldsIsNamed(t *testing.T) {
	const prefix = `admission webhook "check.example.com" denied the request: `
	err := apierrors.NewInvalid(schema.GroupKind{Kind: "Widget"}, "a",
		field.ErrorList{field.Invalid(field.NewPath("spec", "password"), "hunter2", "too short")})
	assert.Equal(t, Refusal{Invalid, "spec.password: Invalid value: too short"}, OfObject(err))
	err.ErrStatus.Message = prefix + err.ErrStatus.Message
	assert.Equal(t, Refusal{AdmissionDenied, prefix + "spec.password: Invalid value: too short"}, OfObject(err))
	assert.Equal(t, Refusal{AdmissionDenied, prefix + `spec.password: Invalid value: "hunter2": too short`}, Of(err))
}

func TestLongReasonLeavesRoomForTheStep(t *testing.T) {
	refusal := OfMessage(`admission webhook "check.example.com" denied the request: ` + strings.Repeat("a rule is violated\n", 400))
	assert.Equal(t, AdmissionDenied, refusal.Cause)
	assert.Len(t, refusal.Reason, maxReason)
}
