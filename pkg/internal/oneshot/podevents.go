package oneshot

import (
	"context"
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/crd-manager/crd-manager/pkg/internal/kube"
	"github.com/crd-manager/crd-manager/pkg/internal/marks"
	"github.com/crd-manager/crd-manager/pkg/internal/prose"
)

const maxEventMessage = 4096

// TellPod records on a pod why its gate is shut, until ctx ends. Helm's --wait gives no cause, and a
// person looks at the pod next. An ordinary wait is over before the first Event.
func TellPod(ctx context.Context, clients *kube.Clients, pod *corev1.ObjectReference, check func(context.Context) error) {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: coreclient.NewForConfigOrDie(clients.Config).Events(pod.Namespace)})
	recorder := broadcaster.NewRecorder(runtime.NewScheme(), corev1.EventSource{Component: marks.FieldManager})

	delay := wait.Backoff{Duration: 10 * time.Second, Factor: 1.3, Steps: math.MaxInt, Cap: 5 * time.Minute}.DelayFunc()
	_ = delay.Until(ctx, false, true, func(ctx context.Context) (bool, error) {
		if err := check(ctx); err != nil && ctx.Err() == nil {
			recorder.Event(pod, corev1.EventTypeWarning, "WaitingForCRDs", prose.Clip(err.Error(), maxEventMessage))
		}
		return false, nil
	})
}
