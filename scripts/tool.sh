#!/usr/bin/env bash
# Prints where a development tool is, and installs it into the user's cache first if need be.
#
#   tool.sh controlplane [1.29|1.30|1.34|1.37]   a folder with kube-apiserver and kubectl
#   tool.sh etcd | kine                          a store for it
#   tool.sh helm3 | helm4 | golangci-lint        one program
#   tool.sh actionlint | goreleaser | syft       one program, for releases
#   tool.sh containers                           a folder with containerd, buildah and what they need, from Debian
#
# conda-forge is used where micromamba is on the PATH. Otherwise the tool is built from the
# modules pinned in scripts/controlplane, which needs nothing but Go. The stores are always built:
# on conda-forge's old etcd, an API server does not answer lists from its cache as a real one does.
set -euo pipefail

scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${CRD_MANAGER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/crd-manager}

say() { echo "$*" >&2; }
has_conda() { command -v micromamba >/dev/null; }

# lock waits for a lock on standard input's file, which lasts until that is closed. macOS has no flock.
lock() {
  if command -v flock >/dev/null; then flock 0; else perl -e 'flock(STDIN, 2) or die "flock: $!"'; fi
}

# cached NAME COMMAND... runs COMMAND with $dir set, unless an earlier run finished.
# Of several callers at once, one runs it and the others wait.
cached() {
  dir=$cache/$1
  shift
  [ -e "$dir/.complete" ] && return
  mkdir -p "$cache"
  exec 9<>"$dir.lock"
  lock <&9
  if [ ! -e "$dir/.complete" ]; then
    rm -rf "$dir"
    "$@" >&2 9>&-
    touch "$dir/.complete"
  fi
  exec 9>&-
}

from_conda() {
  say "Installing $* from conda-forge into $dir (once)..."
  micromamba create --yes --quiet --prefix "$dir" --override-channels --channel conda-forge "$@"
}

pinned() { go -C "$scripts/controlplane" list -m -f '{{.Version}}' "$1"; }

# build NAME PACKAGE [LDFLAGS]
build() {
  say "Building $1 from Go modules into $dir (once; on 2 cores etcd takes 1 minute, kine 4, kube-apiserver 7)..."
  CGO_ENABLED=0 go -C "$scripts/controlplane" build -ldflags "-s -w ${3:-}" -o "$dir/bin/$1" "$2"
}

build_controlplane() {
  local version stamp=k8s.io/component-base/version
  version=$(pinned k8s.io/kubernetes)
  # Unstamped, the server reports v0.0.0 and clients refuse it.
  local flags="-X $stamp.gitVersion=$version -X $stamp.gitMajor=1 -X $stamp.gitMinor=$(cut -d. -f2 <<<"$version")"
  build kube-apiserver k8s.io/kubernetes/cmd/kube-apiserver "$flags"
  build kubectl k8s.io/kubernetes/cmd/kubectl "$flags"
}

go_install() {
  say "Building $1 into $dir (once; a few minutes)..."
  GOBIN=$dir/bin go install "$1"
}

# program NAME VERSION PACKAGE is for a tool that has the same name in conda-forge and in Go.
program() {
  if has_conda; then cached "$1-v$2" from_conda "$1=$2"; else cached "$1-v$2-go" go_install "$3@v$2"; fi
  echo "$dir/bin/$1"
}

# The packages are unpacked, since installing them would start services. apt keeps its lists in $dir too.
unpack_containers() {
  local packages=(buildah containerd containernetworking-plugins golang-github-containers-common iproute2 nftables runc)
  local apt=(apt-get -qq -o "Dir::State::Lists=$dir/apt/lists" -o "Dir::Cache=$dir/apt" -o Debug::NoLocking=true -o "APT::Sandbox::User=$(id -un)")
  command -v apt-get >/dev/null || { say "tool.sh: containerd and buildah come from Debian's packages, and there is no apt-get"; exit 2; }
  say "Unpacking ${packages[*]} into $dir (once)..."
  mkdir -p "$dir"/{apt/lists/partial,apt/archives/partial,bin,lib}
  "${apt[@]}" update
  "${apt[@]}" install --download-only --reinstall --no-install-recommends "${packages[@]}"
  for package in "$dir"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$dir/root"; done
  rm -rf "$dir/apt"
  for program in buildah containerd containerd-shim-runc-v2 ctr ip nft runc; do
    ln -s "$(find "$dir/root" -type f -path "*bin/$program")" "$dir/bin/"
  done
  find "$dir/root" -name 'lib*.so.*' -exec ln -sf {} "$dir/lib/" \;
}

controlplane() {
  local minor=${1:-} release
  if [ -z "$minor" ]; then
    if [ -n "${KUBEBUILDER_ASSETS:-}" ]; then
      echo "$KUBEBUILDER_ASSETS"
      return
    fi
    if has_conda; then minor=1.34; else minor=1.37; fi
  fi
  case $minor in
    1.29) release=1.29.4 ;;
    1.30) release=1.30.3 ;;
    1.34) release=1.34.3 ;;
    1.37) release= ;;
    *) say "tool.sh: no Kubernetes $minor; choose 1.29, 1.30, 1.34 or 1.37"; exit 2 ;;
  esac
  if [ -z "$release" ]; then
    cached "kubernetes-$(pinned k8s.io/kubernetes)" build_controlplane
  elif has_conda; then
    cached "kubernetes-v$release" from_conda "kubernetes-server=$release" "kubernetes-client=$release"
  else
    say "tool.sh: Kubernetes $minor comes from conda-forge; put micromamba on the PATH"
    exit 2
  fi
  echo "$dir/bin"
}

case ${1:-} in
  controlplane) controlplane "${2:-}" ;;
  etcd)
    cached "etcd-$(pinned go.etcd.io/etcd/server/v3)" build etcd go.etcd.io/etcd/server/v3
    echo "$dir/bin/etcd"
    ;;
  kine)
    cached "kine-$(pinned github.com/k3s-io/kine)" build kine github.com/k3s-io/kine
    echo "$dir/bin/kine"
    ;;
  helm3)
    if has_conda; then cached helm-v3.19.0 from_conda kubernetes-helm=3.19.0; else cached helm-v3.19.0-go go_install helm.sh/helm/v3/cmd/helm@v3.19.0; fi
    echo "$dir/bin/helm"
    ;;
  helm4)
    if has_conda; then cached helm-v4.2.0 from_conda kubernetes-helm=4.2.0; else cached "helm-$(pinned helm.sh/helm/v4)" build helm helm.sh/helm/v4/cmd/helm; fi
    echo "$dir/bin/helm"
    ;;
  containers)
    cached containers-1 unpack_containers
    echo "$dir"
    ;;
  golangci-lint) program golangci-lint 2.12.2 github.com/golangci/golangci-lint/v2/cmd/golangci-lint ;;
  actionlint) program actionlint 1.7.12 github.com/rhysd/actionlint/cmd/actionlint ;;
  goreleaser) program goreleaser 2.11.2 github.com/goreleaser/goreleaser/v2 ;;
  syft) program syft 1.44.0 github.com/anchore/syft/cmd/syft ;;
  *) say "usage: tool.sh controlplane [MINOR] | etcd | kine | helm3 | helm4 | containers | golangci-lint | actionlint | goreleaser | syft"; exit 2 ;;
esac
