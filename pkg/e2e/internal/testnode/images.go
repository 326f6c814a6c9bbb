package testnode

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/crd-manager/crd-manager/pkg/e2e/internal/testimage"
)

const (
	// ManagerRepository has the Dockerfile's image, at the chart's default tag. So has the chart's default repository.
	ManagerRepository = "registry.example.com/crd-manager"
	// OperatorRepository has the example operator, at v1.0.0 and v2.0.0.
	OperatorRepository = "registry.example.com/example-operator"
	// PauseImage runs until it is stopped. config/containerd.toml names it too.
	PauseImage = "registry.example.com/pause:1"
	// MissingRepository refuses every pull.
	MissingRepository = "127.0.0.1:1/missing"
)

// ManagerProgram is the program of the manager's image, in a folder that BuildImages has filled.
func ManagerProgram(dir string) string { return filepath.Join(dir, "manager/usr/bin/crd-manager") }

// BuildImages writes the archives of all images into a folder. A node can pull no others.
// It leaves a folder as it is that it has filled before.
func BuildImages(dir string) error {
	last := filepath.Join(dir, "operator.tar")
	_, err := os.Stat(last)
	if err == nil {
		return nil
	}
	err = errors.Join(os.MkdirAll(dir, 0o755), buildManager(dir))
	if err != nil {
		return err
	}
	pause := map[string][]string{PauseImage: nil}
	err = testimage.WriteProgram(filepath.Join(dir, "pause.tar"), "./internal/testnode/pause", pause)
	if err != nil {
		return err
	}
	return testimage.WriteProgram(last, "./example-operator", map[string][]string{
		OperatorRepository + ":v1.0.0": {"--release=1"},
		OperatorRepository + ":v2.0.0": {"--release=2"},
	})
}

func buildManager(dir string) error {
	buildah, err := testimage.NewBuildah(dir)
	if err != nil {
		return err
	}
	err = buildah.MakeImage("--output="+filepath.Join(dir, "manager"), "IMAGE="+ManagerRepository)
	if err != nil {
		return err
	}
	tag, err := buildah.Run("images", "--format={{.Tag}}", "--filter=reference="+ManagerRepository)
	if err != nil {
		return err
	}
	image := ManagerRepository + ":" + tag
	_, err = buildah.Run("push", buildah.Policy, image, fmt.Sprintf("docker-archive:%s/manager.tar:%s", dir, image))
	return err
}

func (n *Node) importImages() error {
	archives, err := filepath.Glob(filepath.Join(n.options.Images, "*.tar"))
	if err != nil {
		return err
	}
	for _, archive := range archives {
		_, err = n.Run("ctr", "--namespace=k8s.io", "images", "import", archive)
		if err != nil {
			return err
		}
	}
	return n.PublishManager("docker.io/library/crd-manager")
}

// PublishManager makes the manager's image available in one more repository.
func (n *Node) PublishManager(repository string) error {
	image, err := n.Run("ctr", "--namespace=k8s.io", "images", "list", "--quiet", "name~="+ManagerRepository)
	if err != nil {
		return err
	}
	tag := strings.TrimPrefix(strings.TrimSpace(image), ManagerRepository)
	_, err = n.Run("ctr", "--namespace=k8s.io", "images", "tag", ManagerRepository+tag, repository+tag)
	return err
}
