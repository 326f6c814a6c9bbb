package controller

import (
	"context"
	"slices"

	"github.com/sirupsen/logrus"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	admissionclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/crd-manager/crd-manager/pkg/internal/marks"
)

// guardWatch knows whether a delete guard is installed. A nil one knows of none.
type guardWatch struct{ policies, bindings cache.SharedIndexInformer }

// watchGuards waits for its caches, so that the first status already reports the right protection.
func watchGuards(ctx context.Context, client admissionclient.AdmissionregistrationV1Interface, changed func()) *guardWatch {
	onlyGuards := func(options *metav1.ListOptions) { options.LabelSelector = marks.GuardSelector }
	_, err := client.ValidatingAdmissionPolicies().List(ctx, metav1.ListOptions{Limit: 1})
	if err == nil {
		_, err = client.ValidatingAdmissionPolicyBindings().List(ctx, metav1.ListOptions{Limit: 1})
	}
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		logrus.WithError(err).Info("Cannot see delete guards, so protection is reported as Markers at most")
		return nil
	}
	informerOf := func(resource string, object runtime.Object) cache.SharedIndexInformer {
		return cache.NewSharedIndexInformer(cache.NewFilteredListWatchFromClient(client.RESTClient(), resource, "", onlyGuards), object, 0, nil)
	}
	w := &guardWatch{
		policies: informerOf("validatingadmissionpolicies", &admissionv1.ValidatingAdmissionPolicy{}),
		bindings: informerOf("validatingadmissionpolicybindings", &admissionv1.ValidatingAdmissionPolicyBinding{}),
	}
	for _, informer := range []cache.SharedIndexInformer{w.policies, w.bindings} {
		_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: func(any) { changed() }, UpdateFunc: func(any, any) { changed() }, DeleteFunc: func(any) { changed() },
		})
		go informer.RunWithContext(ctx)
	}
	cache.WaitFor(ctx, "", w.policies.HasSyncedChecker(), w.bindings.HasSyncedChecker())
	return w
}

func (w *guardWatch) inForce() bool {
	return w != nil && slices.ContainsFunc(w.bindings.GetStore().List(), func(object any) bool {
		binding := object.(*admissionv1.ValidatingAdmissionPolicyBinding)
		_, bound, _ := w.policies.GetStore().GetByKey(binding.Spec.PolicyName)
		return bound && slices.Contains(binding.Spec.ValidationActions, admissionv1.Deny)
	})
}
