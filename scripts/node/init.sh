#!/usr/bin/env bash
# init.sh DIR is process 1 of the namespaces that sandbox.sh makes. It shuts the machine out, and then starts a
# program for each line of its input: a name, the program and its arguments, with tabs between them.
# The output goes to DIR/log/NAME, and the exit code to DIR/log/NAME.exit. Inside, DIR is /run/node.
set -euo pipefail
[ $$ = 1 ] || { echo "only sandbox.sh may run this" >&2; exit 1; }
dir=$1

# Of the machine's files, only DIR can be written.
contain_files() {
  local mounts target
  mounts=$(findmnt --list --noheadings --options rw --output TARGET | grep -Ev '^/(proc|sys|dev|run)(/|$)')
  mount --no-mtab -t tmpfs tmpfs /run
  mkdir /run/node
  mount --bind "$dir" /run/node
  cd /run/node
  while read -r target; do mount -o remount,bind,ro "$target"; done <<<"$mounts"
  mkdir -p log tmp var/lib var/log sysctl
  mount -t tmpfs tmpfs /dev/shm
  mount --bind var/lib /var/lib
  mount --bind var/log /var/log
  mount --bind /dev/null /dev/kmsg
  echo "nameserver 127.0.0.1" >resolv.conf
  # A link may lead into the machine's /run, which is hidden already.
  [ ! -e /etc/resolv.conf ] || mount --bind resolv.conf /etc/resolv.conf
}

# The sandbox's own cgroups look like the roots.
contain_cgroups() {
  local name target has_unified=
  [ ! -d /sys/fs/cgroup/unified ] || has_unified=yes
  umount --recursive --lazy /sys
  mount -t sysfs sysfs /sys
  mount -o remount,bind,ro /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  # Only hierarchies that exist: mounting another would create it for the whole machine.
  while IFS=: read -r _ name _; do
    target=/sys/fs/cgroup/${name#name=}
    case $name in
      "") [ -z "$has_unified" ] || { mkdir "${target}unified" && mount -t cgroup2 cgroup2 "${target}unified"; } ;;
      name=*) mkdir "$target" && mount -t cgroup -o "none,$name" cgroup "$target" ;;
      *) mkdir "$target" && mount -t cgroup -o "$name" cgroup "$target" ;;
    esac
  done </proc/self/cgroup
}

# Only the network's settings belong to a namespace. The kubelet reads private copies of the others that it wants.
contain_sysctls() {
  local setting copy
  mount --bind /proc/sys /proc/sys
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,ro /proc/sys
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    copy=sysctl/$(basename "${setting%=*}")
    echo "${setting#*=}" >"$copy"
    mount --bind "$copy" "/proc/sys/${setting%=*}"
  done
}

# No link leads out. The addresses are also in pkg/e2e/internal/testnode.
create_network() {
  ip link set lo up
  ip link add node0 type bridge
  ip address add 10.99.0.1/24 dev node0
  ip link set node0 up
  ip route add 10.43.0.0/24 dev node0 src 10.99.0.1
  echo 1 >/proc/sys/net/ipv4/ip_forward
  echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
}

launch() {
  local name=$1 code=0
  shift
  "$@" >"log/$name" 2>&1 || code=$?
  echo $code >"log/$name.exit"
}

echo node-1 >/proc/sys/kernel/hostname
contain_files
contain_cgroups
contain_sysctls
mount --make-rshared /
create_network

export HOME=/run/node/tmp TMPDIR=/run/node/tmp
while IFS=$'\t' read -r -a words; do
  launch "${words[@]}" </dev/null &
done
