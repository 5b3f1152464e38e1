#!/bin/bash
# Usage: sandbox-init.sh CGROUP
# A throwaway machine for sandbox.py: a real systemd and journal in namespaces of their own, where
# what is written to /etc, /usr, /var and /run stays in memory. It ends with its standard input.
set -euo pipefail

if (($$ != 1)); then
	echo $$ >"$1/cgroup.procs"
	exec unshare --mount --cgroup --pid --net --ipc --uts --fork --kill-child --mount-proc "$0"
fi

# await COMMAND...: until it succeeds, or the last program that was started has failed.
await() {
	until "$@" 2>/dev/null; do
		kill -0 $!
		sleep 0.02
	done
}

mount -t tmpfs -o mode=755 tmpfs /run
for top in etc usr var; do
	layer=/run/layers/$top
	mkdir -p "$layer"/{upper,work}
	mount -t overlay -o "lowerdir=/$top,upperdir=$layer/upper,workdir=$layer/work" overlay "/$top"
done
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount --bind -o ro /proc/sys /proc/sys
[[ ! -e /dev/kmsg ]] || mount --bind /dev/null /dev/kmsg
# This systemd must see none of the machine's own units, and nothing of a Tally installed there.
hidden=(/etc/systemd/system /lib/systemd/system /usr/local/lib/systemd/system)
for directory in "${hidden[@]}" /etc/tally /var/log/journal; do
	mkdir -p "$directory"
	mount -t tmpfs -o mode=755 tmpfs "$directory"
done
rm -rf /var/lib/tally /etc/default/tally-* /etc/machine-id /usr/sbin/policy-rc.d
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
ip link set lo up

mkdir -p /run/systemd/system
for target in basic default shutdown sockets; do
	echo '[Unit]' >"/run/systemd/system/$target.target"
done
printf '[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\n' >/etc/systemd/journald.conf
/lib/systemd/systemd-journald &
# systemd looks for the journal only as it starts, and without one it logs nowhere.
await test -S /run/systemd/journal/socket -a -S /run/systemd/journal/stdout

# A user's manager, with the system's directories, runs the units as they are installed. As PID 1
# it would be the system's, and would set up the kernel.
SYSTEMD_UNIT_PATH=/run/systemd/system$(printf ':%s' "${hidden[@]}") XDG_RUNTIME_DIR=/run \
	XDG_CONFIG_HOME=/var/lib XDG_STATE_HOME=/var/lib HOME=/run/layers \
	/lib/systemd/systemd --user --log-target=journal >&2 &
await systemctl start default.target
# As the system's is, since the daemons are not root.
chmod 777 /run/systemd/notify
echo ready
read -r || true
