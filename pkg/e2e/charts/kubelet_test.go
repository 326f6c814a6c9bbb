package charts

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

// No kubelet runs in these tests, so they do its part: the built binary gets a rendered container's
// own arguments, environment, mounted files and ServiceAccount token.

func runContainer(w *world.World, namespace string, pod corev1.PodSpec, container corev1.Container) *testcluster.Process {
	w.T.Helper()
	w.RunKubectl("", "label", "--overwrite", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted").Succeeds(w.T)
	_, err := w.Kube.CoreV1().Pods(namespace).Create(w.Ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "pod-"}, Spec: pod}, metav1.CreateOptions{})
	require.NoError(w.T, err, "Pod Security restricted")
	require.True(w.T, *container.SecurityContext.ReadOnlyRootFilesystem)

	token, err := w.Kube.CoreV1().ServiceAccounts(namespace).CreateToken(w.Ctx, pod.ServiceAccountName, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	require.NoError(w.T, err)
	kubeconfig, err := w.WriteKubeconfig(&rest.Config{Host: w.Config.Host, BearerToken: token.Status.Token, TLSClientConfig: rest.TLSClientConfig{CAData: w.Config.CAData}})
	require.NoError(w.T, err)

	w.Releases++
	root, args := fmt.Sprint("pod-", w.Releases), slices.Clone(container.Args)
	for _, mount := range container.VolumeMounts {
		volume := pod.Volumes[slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		for key, content := range filesOf(w, namespace, volume) {
			w.File(filepath.Join(root, mount.MountPath, key), content)
		}
		for i := range args {
			args[i] = strings.ReplaceAll(args[i], mount.MountPath, filepath.Join(w.Bundles, root, mount.MountPath))
		}
	}
	if i := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--webhook-listen=") }); i >= 0 {
		args[i] = "--webhook-listen=127.0.0.1:0"
	}
	cmd := testcluster.Command(context.Background(), kubeconfig, world.Binary, args...)
	cmd.Env = append(cmd.Env, "CRD_MANAGER_LISTEN=127.0.0.1:0")
	for _, variable := range container.Env {
		if variable.ValueFrom != nil {
			require.Equal(w.T, "limits.memory", variable.ValueFrom.ResourceFieldRef.Resource)
			variable.Value = fmt.Sprint(container.Resources.Limits.Memory().Value())
		}
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	process, err := testcluster.StartProcess(cmd)
	require.NoError(w.T, err)
	w.AdoptProcess(process)
	return process
}

func filesOf(w *world.World, namespace string, volume corev1.Volume) map[string]string {
	w.T.Helper()
	if volume.ConfigMap != nil {
		configMap, err := w.Kube.CoreV1().ConfigMaps(namespace).Get(w.Ctx, volume.ConfigMap.Name, metav1.GetOptions{})
		require.NoError(w.T, err)
		return configMap.Data
	}
	secret, err := w.Kube.CoreV1().Secrets(namespace).Get(w.Ctx, volume.Secret.SecretName, metav1.GetOptions{})
	require.NoError(w.T, err)
	files := map[string]string{}
	for key, content := range secret.Data {
		files[key] = string(content)
	}
	return files
}

func podOf(w *world.World, namespace, deployment string) corev1.PodSpec {
	w.T.Helper()
	found, err := w.Kube.AppsV1().Deployments(namespace).Get(w.Ctx, deployment, metav1.GetOptions{})
	require.NoError(w.T, err)
	return found.Spec.Template.Spec
}

// roll replaces a manager's pod, which may be nil, by one of its Deployment as that is now.
func roll(w *world.World, old *testcluster.Process, namespace, deployment string) *testcluster.Process {
	w.T.Helper()
	pod := podOf(w, namespace, deployment)
	next := runContainer(w, namespace, pod, pod.Containers[0])
	w.Eventually(func(c *assert.CollectT) {
		code, _ := w.HTTPGet(next, pod.Containers[0].ReadinessProbe.HTTPGet.Path)
		assert.Equal(c, 200, code)
	})
	if old != nil {
		require.Zero(w.T, old.Stop())
	}
	w.AwaitOutput(next, "Serving policies")
	return next
}

// node runs the pods of a world's Helm releases: the hooks' Jobs, and the managers.
type node struct {
	*world.World
	tool     string
	jobs     map[types.UID]*testcluster.Process
	managers map[types.UID]runningPod
	// logs is the output of the Jobs of the last command, by their names.
	logs map[string]string
}

type runningPod struct {
	*testcluster.Process
	generation int64
}

func newNode(w *world.World, helm string) *node {
	return &node{World: w, tool: helm, jobs: map[types.UID]*testcluster.Process{}, managers: map[types.UID]runningPod{}}
}

// run runs Helm, and the pods that it creates meanwhile.
func (n *node) run(args ...string) world.Outcome {
	n.T.Helper()
	n.logs = map[string]string{}
	helm := n.Start(n.Kubeconfig, "env", n.HelmArgs(n.tool, args...)...)
	require.NoError(n.T, wait.PollUntilContextTimeout(n.Ctx, 5*world.Tick, world.Patience, true, func(context.Context) (bool, error) {
		hasExited := helm.Exited()
		n.syncManagers()
		n.syncJobs()
		return hasExited, nil
	}))
	return world.Outcome{Stderr: helm.Output(), Code: helm.Wait()}
}

func (n *node) stop() {
	for _, manager := range n.managers {
		require.Zero(n.T, manager.Stop())
	}
	clear(n.managers)
}

func (n *node) syncManagers() {
	deployments, err := n.Kube.AppsV1().Deployments(n.Name).List(n.Ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=crd-manager"})
	require.NoError(n.T, err)
	running := map[types.UID]runningPod{}
	for _, deployment := range deployments.Items {
		pod := n.managers[deployment.UID]
		if pod.generation != deployment.Generation {
			pod = runningPod{roll(n.World, pod.Process, n.Name, deployment.Name), deployment.Generation}
		}
		running[deployment.UID] = pod
		delete(n.managers, deployment.UID)
	}
	for _, deleted := range n.managers {
		deleted.Stop()
	}
	n.managers = running
}

func (n *node) syncJobs() {
	jobs, err := n.Kube.BatchV1().Jobs(n.Name).List(n.Ctx, metav1.ListOptions{})
	require.NoError(n.T, err)
	for _, job := range jobs.Items {
		switch pod, process := job.Spec.Template.Spec, n.jobs[job.UID]; {
		case process == nil:
			n.jobs[job.UID] = runContainer(n.World, n.Name, pod, pod.Containers[0])
		case process.Exited() && len(job.Status.Conditions) == 0:
			n.logs[job.Name] = process.Output()
			finishJob(n.World, &job, process.Wait() == 0)
		}
	}
}

func finishJob(w *world.World, job *batchv1.Job, succeeded bool) {
	w.T.Helper()
	now, conditions := metav1.Now(), []batchv1.JobConditionType{batchv1.JobFailureTarget, batchv1.JobFailed}
	job.Status = batchv1.JobStatus{StartTime: &now, Failed: 1}
	if succeeded {
		job.Status = batchv1.JobStatus{StartTime: &now, CompletionTime: &now, Succeeded: 1}
		conditions = []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete}
	}
	if !w.ServerIsAtLeast("1.31") { // which requires what 1.30 forbids
		conditions = conditions[1:]
	}
	for _, kind := range conditions {
		job.Status.Conditions = append(job.Status.Conditions, batchv1.JobCondition{Type: kind, Status: corev1.ConditionTrue})
	}
	_, err := w.Kube.BatchV1().Jobs(job.Namespace).UpdateStatus(w.Ctx, job, metav1.UpdateOptions{})
	require.NoError(w.T, err)
}
