// Package testimage builds container images without a registry or a Docker engine.
package testimage

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testcluster"
)

// The script keeps buildah's files in its own folder, and runs it with mounts of its own: its cache in /var/lib
// has no setting, and it starts itself again without LD_LIBRARY_PATH.
const script = `#!/usr/bin/env -S unshare --mount sh -e
mount --no-mtab -t tmpfs tmpfs /var/lib
mount --no-mtab -t overlay -o 'lowerdir=/usr/lib:%[2]s/root/usr/lib' overlay /usr/lib
export CONTAINERS_STORAGE_CONF='%[1]s/storage.conf' TMPDIR='%[1]s' BUILDAH_ISOLATION=chroot
exec '%[2]s/bin/buildah' "$@"
`

const storage = `[storage]
driver = "vfs"
graphroot = "%[1]s/images"
runroot = "%[1]s/run"
`

// Buildah has a store of images of its own. It needs Linux and root.
type Buildah struct {
	// Program takes buildah's arguments.
	Program string
	// Policy is the flag that buildah's from, commit, build and push need, since it is not installed.
	Policy string
}

// NewBuildah keeps all its files in a folder.
func NewBuildah(dir string) (*Buildah, error) {
	containers, err := testcluster.Tool("containers")
	if err != nil {
		return nil, err
	}
	b := &Buildah{
		Program: filepath.Join(dir, "buildah"),
		Policy:  "--signature-policy=" + containers + "/root/etc/containers/policy.json",
	}
	err = os.WriteFile(filepath.Join(dir, "storage.conf"), fmt.Appendf(nil, storage, dir), 0o644)
	if err != nil {
		return nil, err
	}
	return b, os.WriteFile(b.Program, fmt.Appendf(nil, script, dir, containers), 0o755)
}

// Run returns buildah's output.
func (b *Buildah) Run(args ...string) (string, error) { return run(b.Program, args...) }

// MakeImage builds the Dockerfile by "make image", with more flags for buildah and variables for make. The
// builder is the local Go toolchain with its caches, so that nothing is pulled and little is compiled.
func (b *Buildah) MakeImage(flags string, variables ...string) error {
	const builder, certificates = "localhost/builder", "/etc/ssl/certs/ca-certificates.crt"
	settings, err := run("go", "env", "-json", "GOROOT", "GOMODCACHE", "GOCACHE")
	if err != nil {
		return err
	}
	var local struct{ GOROOT, GOMODCACHE, GOCACHE string }
	err = json.Unmarshal([]byte(settings), &local)
	if err != nil {
		return err
	}
	for _, command := range [][]string{
		{"go", "mod", "download"},
		{b.Program, "from", b.Policy, "--name=builder", "scratch"},
		{b.Program, "config", "--env=GOMODCACHE=/modules", "--env=GOCACHE=/cache", "--env=GOTMPDIR=/", "builder"},
		{b.Program, "config", "--env=GOPROXY=off", "--env=GOGC=" + os.Getenv("GOGC"), "builder"},
		{b.Program, "copy", "builder", certificates, certificates},
		{b.Program, "commit", b.Policy, "builder", builder},
		append([]string{"make", "image", "ENGINE=" + b.Program, fmt.Sprintf(
			"IMAGEFLAGS=%s %s --pull-never --build-arg BUILDER=%s -v %s:/usr/local/go:ro -v %s:/modules -v %s:/cache",
			flags, b.Policy, builder, local.GOROOT, local.GOMODCACHE, local.GOCACHE)}, variables...),
	} {
		_, err = run(command[0], command[1:]...)
		if err != nil {
			return err
		}
	}
	return nil
}

// run runs a program at the top of the checkout, and returns its output.
func run(program string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(context.Background(), program, args...)
	cmd.Dir, cmd.Stderr = testcluster.Root(), &stderr
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", cmd, err, output, &stderr)
	}
	return strings.TrimSpace(string(output)), nil
}
