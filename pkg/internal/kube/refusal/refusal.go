// Package refusal tells why the API server refused a request. Status codes cannot: admission may
// answer with any of them, and a dead webhook or a full etcd request is a plain 500.
package refusal

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/internal/prose"
)

// Cause is why a request failed.
type Cause int

const (
	// Transient is any failure that is likely to pass, and no failure at all.
	Transient Cause = iota
	// Forbidden is a permission that the account lacks.
	Forbidden
	// OwnerReference is a change of owner references by an account that may not delete the object.
	OwnerReference
	// AdmissionDenied is the answer of an admission webhook, policy or plugin.
	AdmissionDenied
	// AdmissionFailed is an admission webhook that does not answer.
	AdmissionFailed
	// ConversionFailed is a conversion webhook that does not answer, or fails.
	ConversionFailed
	// TooLarge is an object past the limit of the API server or its store.
	TooLarge
	// AnnotationsTooLarge is an object whose annotations are past their limit.
	AnnotationsTooLarge
	// Unreadable is a stored object that the API server cannot decode.
	Unreadable
	// Altered is a write that admission lets through with other values. The server does not say so itself.
	Altered
	// NamespaceGone is an object that has outlived its namespace, and so cannot be written.
	NamespaceGone
	// Invalid is an object that fails validation or decoding.
	Invalid
)

// Refusal is a failed request.
type Refusal struct {
	Cause Cause
	// Reason is in the server's words, less what changes from one try to the next.
	Reason string
}

// Error makes a Refusal an error that classifies as itself.
func (r Refusal) Error() string { return r.Reason }

// IsAboutContent reports whether the cause lies in the object, so that another may well be accepted.
func (r Refusal) IsAboutContent() bool {
	return slices.Contains([]Cause{AdmissionDenied, Altered, Invalid, TooLarge, AnnotationsTooLarge, NamespaceGone}, r.Cause)
}

var noAnswer = regexp.MustCompile(`failed: (Post "|the server |an error on the server|service "|no endpoints|context |could not )`)

// IsWebhooksAnswer reports whether a conversion webhook was reached, and said that it cannot convert.
func (r Refusal) IsWebhooksAnswer() bool {
	return r.Cause == ConversionFailed && !noAnswer.MatchString(r.Reason)
}

// signs are the server's own phrases. An admission answer comes first, since it can quote any other.
var signs = []struct {
	phrase *regexp.Regexp
	cause  Cause
}{
	{regexp.MustCompile(`(?s)admission webhook ".*" denied the request.*`), AdmissionDenied},
	{regexp.MustCompile(`(?s)ValidatingAdmissionPolicy '.*' denied request.*`), AdmissionDenied},
	{regexp.MustCompile(`(?s)failed calling webhook ".*`), AdmissionFailed},
	{regexp.MustCompile(`(?s)conversion webhook for .*`), ConversionFailed},
	{regexp.MustCompile(`request to convert CR from an invalid group/version: [-./\w]+`), Unreadable},
	// Kubernetes 1.37 puts this ahead of the phrase above, which is the one that names the version.
	{regexp.MustCompile(`failed to read one or more .* from the storage`), Unreadable},
	{regexp.MustCompile(`cannot set (an ownerRef|blockOwnerDeletion)[^:]*`), OwnerReference},
	{regexp.MustCompile(`(?s)User ".*" cannot .*`), Forbidden},
	{regexp.MustCompile(`^namespaces "[^"]*" not found`), NamespaceGone},
	{
		regexp.MustCompile(`etcdserver: request is too large|(trying to send|received) message larger than max.*|Request entity too large.*`),
		TooLarge,
	},
	{regexp.MustCompile(`metadata\.annotations: Too long[^,\]]*`), AnnotationsTooLarge},
}

// The client's end of a connection has a new port each time, which would rewrite the status.
var localAddress = regexp.MustCompile(`\S+:\d+->`)

// A webhook may list its fields as validation does, and is still to be named.
var webhookDenial = regexp.MustCompile(`^admission webhook "[^"]*" denied the request: `)

// Of classifies the failure of a request for a CRD or a policy.
func Of(err error) Refusal { return classify(err, true) }

// OfObject is Of for a custom resource. It leaves out the values that validation quotes.
func OfObject(err error) Refusal { return classify(err, false) }

// OfMessage classifies a failure that the server reports in a condition.
func OfMessage(message string) Refusal { return classify(errors.New(message), false) }

// A status message is cut at 1,024 bytes, and has to keep the step that follows the reason.
const maxReason = 512

func classify(err error, showValues bool) Refusal {
	refusal := classifyInFull(err, showValues)
	refusal.Reason = prose.Clip(refusal.Reason, maxReason)
	return refusal
}

func classifyInFull(err error, showValues bool) Refusal {
	if err == nil {
		return Refusal{}
	}
	if known, isKnown := errors.AsType[Refusal](err); isKnown {
		return known
	}
	var status metav1.Status
	if answer := apierrors.APIStatus(nil); errors.As(err, &answer) {
		status = answer.Status()
	} else {
		status.Message = err.Error()
	}
	reason := localAddress.ReplaceAllString(status.Message, "")
	// Admission policies answer Invalid too, but name no field.
	if apierrors.IsInvalid(err) && status.Details != nil && len(status.Details.Causes) > 0 && status.Details.Causes[0].Field != "" {
		reason = webhookDenial.FindString(reason) + describe(status.Details.Causes, showValues)
	}
	reason = strings.TrimSuffix(strings.TrimSpace(reason), ".")
	for _, sign := range signs {
		if phrase := sign.phrase.FindString(reason); phrase != "" {
			return Refusal{sign.cause, phrase}
		}
	}
	switch {
	case apierrors.IsRequestEntityTooLargeError(err):
		return Refusal{TooLarge, reason}
	case apierrors.IsForbidden(err):
		return Refusal{AdmissionDenied, reason} // an authorizer would have named the user
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		return Refusal{Invalid, reason}
	}
	return Refusal{Transient, reason}
}
