package consumers

import (
	"cmp"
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
		t.Skip(`compiles everything for six platforms, and needs root: run "make test-artefacts"`)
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
		manager := w.Start(
			w.UserKubeconfig,
			"env",
			append(append([]string{"--chdir", w.Bundles}, command...), "run", "--listen=127.0.0.1:0", "--kubeconfig", w.UserKubeconfig)...)
		w.AwaitOutput(manager, "Serving policies")
		w.AwaitCondition("default", v1alpha1.ConditionReady, true)
		w.Overwrite("old-operator", w.Variant(world.ProjectCharts, world.Older))
		w.AwaitField(world.ProjectCharts, "spec.values")
		manager.Stop()
		require.NoError(t, w.Policies.Delete(w.Ctx, "default", metav1.DeleteOptions{}))
	}

	t.Log("make dist")
	dist := filepath.Join(w.Bundles, "dist")
	// make takes PLATFORMS from the environment too, which shortens the test.
	run(testcluster.Root(), "make", "dist", "VERSION="+version, "DIST="+dist)
	summed := []string{"crd-manager-9.8.7.tgz: OK", "crd-manager.yaml: OK"}
	const allPlatforms = "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64,windows/arm64"
	for platform := range strings.SplitSeq(cmp.Or(os.Getenv("PLATFORMS"), allPlatforms), ",") {
		system, arch, _ := strings.Cut(platform, "/")
		binary := "crd-manager-" + system + "-" + arch
		if system == "windows" {
			binary += ".exe"
		}
		summed = append(summed, binary+": OK", binary+".spdx.json: OK")
		assert.Subset(t, strings.Fields(run(dist, "go", "version", "-m", binary)), []string{"GOOS=" + system, "GOARCH=" + arch})
		assert.Contains(t, run(dist, "cat", binary+".spdx.json"), "pkg:golang/k8s.io/client-go@")
	}
	assert.ElementsMatch(t, summed, strings.Split(run(dist, "sha256sum", "--check", "SHA256SUMS"), "\n"))
	assert.Len(t, strings.Fields(run(dist, "ls")), len(summed)+1, "SHA256SUMS lists every other file")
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
