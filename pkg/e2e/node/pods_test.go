package node

import (
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
)

// Selectors of a namespace's pods.
const (
	managerPods  = "app.kubernetes.io/name=crd-manager"
	operatorPods = "app.kubernetes.io/name=example-operator"
	allPods      = ""
)

// pods includes those that are terminating.
func (w *nodeWorld) pods(t require.TestingT, selector string) []corev1.Pod {
	list, err := w.Kube.CoreV1().Pods(w.Name).List(w.Ctx, metav1.ListOptions{LabelSelector: selector})
	require.NoError(t, err)
	return list.Items
}

// awaitRollout waits until a Deployment has only ready pods of its latest template.
func (w *nodeWorld) awaitRollout(name string) (deployment *appsv1.Deployment) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) {
		var err error
		deployment, err = w.Kube.AppsV1().Deployments(w.Name).Get(w.Ctx, name, metav1.GetOptions{})
		require.NoError(c, err)
		status, replicas := deployment.Status, *deployment.Spec.Replicas
		require.Equal(c, deployment.Generation, status.ObservedGeneration, name)
		require.Equal(c, replicas, status.UpdatedReplicas, "updated pods of %s", name)
		require.Equal(c, replicas, status.ReadyReplicas, "ready pods of %s", name)
		require.Len(c, w.pods(c, metav1.FormatLabelSelector(deployment.Spec.Selector)), int(replicas), name)
	})
	return deployment
}

// awaitManager waits until a release's manager has rolled out and serves its revision, and returns that.
func (w *nodeWorld) awaitManager(release string) (revision string) {
	w.T.Helper()
	name := strings.TrimSuffix("crd-manager-"+release, "-crd-manager")
	container := w.awaitRollout(name).Spec.Template.Spec.Containers[0]
	revision = flagOf(container, "--revision")
	w.AwaitPolicy(flagOf(container, "--name"), func(c *assert.CollectT, status v1alpha1.CRDPolicyStatus) {
		assert.Equal(c, revision, status.Revision)
	})
	return revision
}

func flagOf(container corev1.Container, flag string) string {
	for _, arg := range container.Args {
		name, value, _ := strings.Cut(arg, "=")
		if name == flag {
			return value
		}
	}
	return ""
}

// deletePods returns when the pods are gone. Their Deployment makes new ones.
func (w *nodeWorld) deletePods(selector string) {
	w.T.Helper()
	deleted := w.pods(w.T, selector)
	require.NotEmpty(w.T, deleted)
	for _, pod := range deleted {
		// A pod of an earlier rollout may have ended since it was listed.
		if err := w.Kube.CoreV1().Pods(w.Name).Delete(w.Ctx, pod.Name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			require.NoError(w.T, err)
		}
	}
	w.Eventually(func(c *assert.CollectT) {
		for _, pod := range w.pods(c, selector) {
			assert.False(c, slices.ContainsFunc(deleted, func(old corev1.Pod) bool { return old.UID == pod.UID }), pod.Name)
		}
	})
}

func (w *nodeWorld) awaitNoPods(selector string) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) { assert.Empty(c, w.pods(c, selector)) })
}

// awaitFailedPull waits until the kubelet has failed to pull the image of one of the pods.
func (w *nodeWorld) awaitFailedPull(selector string) {
	w.T.Helper()
	w.Eventually(func(c *assert.CollectT) {
		var reasons []string
		for _, pod := range w.pods(c, selector) {
			for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
				if status.State.Waiting != nil {
					reasons = append(reasons, status.State.Waiting.Reason)
				}
			}
		}
		assert.Regexp(c, "ErrImagePull|ImagePullBackOff", strings.Join(reasons, " "))
	})
}

// logs returns the output of each container of that name that ever ran in the namespace, oldest first.
func (w *nodeWorld) logs(container string) (texts []string) {
	for _, log := range w.node.Logs(w.Name) {
		if log.Container == container {
			texts = append(texts, log.Text)
		}
	}
	return texts
}

func (w *nodeWorld) lastLog(container string) string {
	w.T.Helper()
	logs := w.logs(container)
	require.NotEmpty(w.T, logs, "no container %s has run", container)
	return logs[len(logs)-1]
}

// askManagers returns the answers of all of the namespace's managers to an HTTP request, one after another.
func (w *nodeWorld) askManagers(t require.TestingT, path string) (answers string) {
	for _, pod := range w.pods(t, managerPods) {
		answer, err := w.Kube.CoreV1().Pods(w.Name).ProxyGet("http", pod.Name, "8080", path, nil).DoRaw(w.Ctx)
		require.NoError(t, err)
		answers += string(answer)
	}
	return answers
}
