#!/usr/bin/env bash
# sandbox.sh DIR runs init.sh in namespaces and cgroups of its own, and passes standard input on to it.
#
# When that input closes, it ends all that runs inside, and removes the cgroups and DIR. The kernel closes
# a pipe however its writer ends, so the sandbox does not outlive even an owner that was killed.
set -euo pipefail
dir=$1
cgroups=()

create_cgroups() {
  local name path parent cgroup
  while IFS=: read -r _ name path; do
    name=${name#name=}
    parent=/sys/fs/cgroup/${name:-unified}${path%/}
    # The kernel lists the unified hierarchy even where it is not mounted.
    [ -n "$name" ] || [ -d "$parent" ] || continue
    cgroup=$parent/${dir##*/}
    cgroups+=("$cgroup")
    mkdir "$cgroup"
    if [ "$name" = cpuset ]; then
      cat "$parent/cpuset.cpus" >"$cgroup/cpuset.cpus"
      cat "$parent/cpuset.mems" >"$cgroup/cpuset.mems"
    fi
    # On a busy machine, the node's ten programs and its pods would otherwise get the share of one process.
    [ ! -e "$cgroup/cpu.shares" ] || echo 10240 >"$cgroup/cpu.shares"
  done </proc/self/cgroup
}

enter() {
  for cgroup in "${cgroups[@]}"; do echo "$BASHPID" >"$cgroup/cgroup.procs"; done
  exec unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc --propagation private \
    "${BASH_SOURCE[0]%/*}/init.sh" "$dir"
}

# The kernel refuses to remove a cgroup while it has a process.
remove_cgroups() {
  local left=0
  for cgroup in "${cgroups[@]}"; do
    [ -d "$cgroup" ] || continue
    # runc freezes a container for a moment, and a frozen process does not die.
    find "$cgroup" -name freezer.state -exec sh -c 'for state; do echo THAWED >"$state"; done' sh {} +
    find "$cgroup" -depth -type d -delete || left=1
  done
  return $left
}

clean_up() {
  set +e
  trap '' INT TERM HUP
  # At the end of its input init.sh exits, and with it go every process, mount and link of the namespaces.
  [ -z "${relay:-}" ] || kill "$relay" 2>/dev/null
  for _ in $(seq 600); do
    remove_cgroups 2>/dev/null && break
    sleep .1
  done
  remove_cgroups || exit 1
  rm -rf "$dir" || exit 1
  exit 0
}

trap clean_up EXIT
trap exit INT TERM HUP
trap true PIPE # the reader of our output may be gone

create_cgroups
mkfifo "$dir/commands"
enter <"$dir/commands" &
echo $! >"$dir/pid"
cat <&0 >"$dir/commands" &
relay=$!
wait -n
