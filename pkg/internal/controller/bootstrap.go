package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/internal/kube/refusal"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/plan"
	"github.com/crd-manager/crd-manager/pkg/internal/reconcile"
	"github.com/crd-manager/crd-manager/pkg/internal/source"
	"github.com/crd-manager/crd-manager/pkg/internal/source/policyfile"
)

// bootstrap installs or expands the CRDPolicy CRD, and applies our policies. It leaves a worker
// that does both again if that CRD is ever deleted.
func (h *handler) bootstrap() error {
	definition, err := source.PolicyCRD()
	if err != nil {
		return err
	}
	desired := plan.Desired{
		Name: definition.Name, Source: definition, Shared: true,
		Rule: plan.Rule{Mode: v1alpha1.ModeManage, Protect: v1alpha1.ProtectPrune},
	}
	// appliedTo is the UID of the CRD under which the policies were last applied.
	var appliedTo types.UID
	first := make(chan error, 1)
	h.policyCRD = h.newWorker(
		h.ctx,
		desired,
		reconcile.Request{Memory: reconcile.NewMemory(v1alpha1.CRDStatus{}), Policy: reconcile.NoPolicy{}},
		nil,
		func() {
			var err error
			switch status := h.policyCRD.state().status; {
			case status.Ready && status.UID == appliedTo:
				return
			case status.Ready:
				if appliedTo != "" {
					logrus.Warnf("%s was deleted, and all policies with it. It is back; apply again those that this manager does not bring", desired.Name)
				}
				if err = h.applyPolicies(); err == nil {
					appliedTo = status.UID
				}
			case status.State == v1alpha1.StateRejected:
				err = fmt.Errorf("installing %s: %s", desired.Name, status.Message)
			default:
				logrus.WithField("crd", desired.Name).Warnf("Waiting: %s", status.Message)
				return
			}
			if err != nil && appliedTo != "" {
				logrus.Error(err)
			}
			select {
			case first <- err:
			default:
			}
		},
	)
	if err := h.crds.Start(h.ctx, 1); err != nil {
		return fmt.Errorf("watching CRDs: %w", err)
	}
	h.startWorker(h.policyCRD)
	select {
	case err := <-first:
		return err
	case <-h.ctx.Done():
		return h.ctx.Err()
	}
}

// applyPolicies applies the policy files, or else the built-in policy. It retries until the server
// takes or refuses each.
func (h *handler) applyPolicies() error {
	for _, policy := range h.ownPolicies() {
		delay := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Steps: 7}.DelayFunc()
		err := delay.Until(h.ctx, true, true, func(ctx context.Context) (bool, error) {
			err := h.applyPolicy(ctx, policy)
			if err == nil || refusal.Of(err).IsAboutContent() || apierrors.IsForbidden(err) {
				return true, err
			}
			logrus.WithField("policy", policy.Name).WithError(err).Warn("Trying again")
			return false, nil
		})
		if err != nil {
			return fmt.Errorf("applying policy %s: %w", policy.Name, err)
		}
	}
	return nil
}

func (h *handler) applyPolicy(ctx context.Context, desired *v1alpha1.CRDPolicy) error {
	spec := *desired.Spec.DeepCopy()
	spec.Manager = cmp.Or(spec.Manager, h.Name)
	live, err := h.clients.Policies.Get(ctx, desired.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return h.createPolicy(ctx, &v1alpha1.CRDPolicy{
			TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: "CRDPolicy"},
			ObjectMeta: metav1.ObjectMeta{Name: desired.Name, Labels: desired.Labels, Annotations: desired.Annotations}, Spec: spec,
		})
	}
	if err != nil || desired == h.BuiltIn {
		return err
	}
	if other := h.otherManager(ctx, live); other != "" {
		logrus.WithField("policy", desired.Name).Warnf("Not applying the policy file: %s serves this policy", other)
		return nil
	}

	updated := policyfile.Merge(live, desired, spec)
	if equality.Semantic.DeepEqual(live, updated) {
		return nil
	}
	_, err = h.clients.Policies.Update(ctx, updated, metav1.UpdateOptions{FieldManager: marks.FieldManager})
	return err
}

// createPolicy uses server-side apply if it may. For the first five seconds of a CRD, the API server
// holds each plain create for two seconds, and on a first install the operator's CRDs would wait as long.
func (h *handler) createPolicy(ctx context.Context, policy *v1alpha1.CRDPolicy) error {
	body, err := json.Marshal(policy)
	if err != nil {
		return err
	}
	_, err = h.clients.Policies.Patch(ctx, policy.Name, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: marks.FieldManager})
	if apierrors.IsForbidden(err) {
		_, err = h.clients.Policies.Create(ctx, policy, metav1.CreateOptions{FieldManager: marks.FieldManager})
	}
	return err
}
