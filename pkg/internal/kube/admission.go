package kube

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

// maxAdmission is the longest that the API server lets a create or an update take.
const maxAdmission = 34 * time.Second

// Admission is what stands between a write of a kind's objects and the store.
type Admission struct {
	// Delay is the longest that webhooks can hold a write.
	Delay time.Duration
	// MayMutate means that a write can be altered. Mutators are the webhooks that can, as far as known.
	MayMutate bool
	Mutators  []string
}

// AdmissionOf reads the cluster's webhook configurations. Without the right to, it assumes the worst.
func (c *Clients) AdmissionOf(ctx context.Context, crd string) (admission Admission) {
	mutating, mutatingErr := c.Admission.MutatingWebhookConfigurations().List(ctx, metav1.ListOptions{})
	validating, validatingErr := c.Admission.ValidatingWebhookConfigurations().List(ctx, metav1.ListOptions{})
	if errors.Join(mutatingErr, validatingErr) != nil {
		return Admission{Delay: maxAdmission, MayMutate: true}
	}
	timeout := func(seconds *int32) time.Duration { return time.Duration(ptr.Deref(seconds, 10)) * time.Second }
	// Validating webhooks are called at once, and mutating ones in turn, some of them twice.
	for _, configuration := range validating.Items {
		for _, webhook := range configuration.Webhooks {
			if matches(webhook.Rules, crd) {
				admission.Delay = max(admission.Delay, timeout(webhook.TimeoutSeconds))
			}
		}
	}
	for _, configuration := range mutating.Items {
		for _, webhook := range configuration.Webhooks {
			if !matches(webhook.Rules, crd) {
				continue
			}
			admission.Delay, admission.Mutators = admission.Delay+timeout(webhook.TimeoutSeconds), append(admission.Mutators, webhook.Name)
			if ptr.Deref(webhook.ReinvocationPolicy, "") == admissionv1.IfNeededReinvocationPolicy {
				admission.Delay += timeout(webhook.TimeoutSeconds)
			}
		}
	}
	admission.Delay, admission.MayMutate = min(admission.Delay, maxAdmission), len(admission.Mutators) > 0 || c.mayHaveMutatingPolicies(ctx)
	return admission
}

func matches(rules []admissionv1.RuleWithOperations, crd string) bool {
	plural, group, _ := strings.Cut(crd, ".")
	return slices.ContainsFunc(rules, func(rule admissionv1.RuleWithOperations) bool {
		isWrite := slices.ContainsFunc(rule.Operations, func(operation admissionv1.OperationType) bool {
			return operation != admissionv1.Delete && operation != admissionv1.Connect
		})
		return isWrite && (slices.Contains(rule.APIGroups, group) || slices.Contains(rule.APIGroups, "*")) &&
			slices.ContainsFunc(rule.Resources, func(resource string) bool {
				resource, _, _ = strings.Cut(resource, "/")
				return resource == plural || resource == "*"
			})
	})
}

func (c *Clients) mayHaveMutatingPolicies(ctx context.Context) bool {
	return slices.ContainsFunc([]string{"v1", "v1beta1", "v1alpha1"}, func(version string) bool {
		resource := schema.GroupVersionResource{Group: admissionv1.GroupName, Version: version, Resource: "mutatingadmissionpolicies"}
		list, err := c.Metadata.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
		return !apierrors.IsNotFound(err) && (err != nil || len(list.Items) > 0)
	})
}
