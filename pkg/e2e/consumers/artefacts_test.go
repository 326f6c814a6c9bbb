package consumers

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crd-manager/crd-manager/pkg/apis/crdmanager.cattle.io/v1alpha1"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testimage"
	"github.com/crd-manager/crd-manager/pkg/e2e/internal/world"
)

// TestArtefacts builds what users install, and has each do the main job away from the checkout.
func TestArtefacts(t *testing.T) {
	if os.Getenv("TEST_ARTEFACTS") == "" {
		t.Skip(`compiles everything twice more, and needs root: run "make test-artefacts"`)
	}
	const version, module = "v9.8.7", "github.com/crd-manager/crd-manager"
	w := world.Fresh(t, testcluster.Options{})
	run := func(dir string, command ...string) string {
		t.Helper()
		cmd := exec.CommandContext(w.Ctx, "env", command...)
		cmd.Dir = dir
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		return strings.TrimSpace(string(output))
	}
	doesTheMainJob := func(command ...string) {
		t.Helper()
		manager := w.Start(w.UserKubeconfig, "env", append(append([]string{"--chdir", w.Bundles}, command...), "run", "--listen=127.0.0.1:0", "--kubeconfig", w.UserKubeconfig)...)
		w.AwaitOutput(manager, "Serving policies")
		w.AwaitCondition("default", v1alpha1.ConditionReady, true)
		w.Overwrite("old-operator", w.Variant(world.ProjectCharts, world.Older))
		w.AwaitField(world.ProjectCharts, "spec.values")
		manager.Stop()
		require.NoError(t, w.Policies.Delete(w.Ctx, "default", metav1.DeleteOptions{}))
	}

	t.Log("make dist")
	dist := filepath.Join(w.Bundles, "dist")
	run(testcluster.Root(), "make", "dist", "VERSION="+version, "DIST="+dist)
	assert.Len(t, strings.Split(run(dist, "sha256sum", "--check", "SHA256SUMS"), "\n"), 4)
	assert.Contains(t, run(dist, "go", "version", "-m", "crd-manager-linux-arm64"), "GOARCH=arm64")
	assert.Contains(t, run(dist, "cat", "crd-manager.yaml"), "crd-manager:"+version)
	assert.Contains(t, w.Helm("helm3", "template", dist+"/crd-manager-9.8.7.tgz").Succeeds(t).Stdout, "crd-manager:"+version)
	released := dist + "/crd-manager-linux-" + runtime.GOARCH
	assert.Contains(t, run(dist, released, "version"), version)
	doesTheMainJob(released)

	t.Log("go install, of the last commit")
	run(w.Bundles, "GOBIN="+w.Bundles+"/bin", "GOPRIVATE="+module, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://"+testcluster.Root()+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		"go", "install", module+"@"+run(testcluster.Root(), "git", "rev-parse", "HEAD"))
	doesTheMainJob(w.Bundles + "/bin/crd-manager")

	t.Log("the image, from a builder that is the local Go toolchain, so that nothing is pulled")
	buildah, err := testimage.NewBuildah(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, buildah.MakeImage("--quiet", "VERSION="+version))
	image := "localhost/crd-manager:" + version
	user := run(w.Bundles, buildah.Program, "inspect", "--type=image", "--format={{.OCIv1.Config.User}}", image)
	assert.Equal(t, "65532:65532", user)
	container := run(w.Bundles, buildah.Program, "from", buildah.Policy, "--pull-never", image)
	require.NoError(t, os.Chmod(w.UserKubeconfig, 0o644))
	mount := w.UserKubeconfig + ":" + w.UserKubeconfig + ":ro"
	inImage := []string{buildah.Program, "run", "-v", mount, container, "--", "/usr/bin/crd-manager"}
	assert.Contains(t, run(w.Bundles, append(inImage, "version")...), version)
	doesTheMainJob(inImage...)
}
