#!/bin/sh
# Usage: register.sh PREFIX
# After `meson install`, makes the user, directories and units known to the running systemd, so
# that the service can be started at once. It enables nothing and starts nothing.
set -eu

# A staged installation is for another machine, and systemd looks under only these prefixes.
[ -z "${DESTDIR-}" ] && [ -d /run/systemd/system ] && [ "$(id -u)" = 0 ] || exit 0
[ "$1" = /usr ] || [ "$1" = /usr/local ] || exit 0

systemd-sysusers "$1/lib/sysusers.d/tally.conf"
systemd-tmpfiles --create "$1/lib/tmpfiles.d/tally.conf"
systemctl daemon-reload
