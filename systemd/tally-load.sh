#!/bin/sh
# Usage: tally-load start|reload|stop
# For sessiond.service: loads /etc/tally at a start and on reload, but not when systemd replaces a
# daemon that has failed. That one recovers what the last one had, whatever the files now say.
set -u

# It is there from a load until the next deliberate stop. A directory, because the daemon's user can
# write beside it, and neither mkdir nor rmdir follows a link.
loaded=/run/tally/loaded
no_daemon_answers=3

load() {
	"@bindir@/tallyctl" load --missing-ok /etc/tally
	status=$?
	[ $status = $no_daemon_answers ] || [ -d $loaded ] || mkdir $loaded
	return $status
}

case ${1-} in
start)
	if [ -d $loaded ]; then
		echo "Not loading /etc/tally after a failure; systemctl reload sessiond does."
	else
		load
	fi
	;;
reload)
	load
	;;
stop)
	# systemd leaves MAINPID out if the daemon has ended by itself.
	[ -z "${MAINPID-}" ] || [ ! -d $loaded ] || rmdir $loaded
	;;
*)
	echo "Usage: tally-load start|reload|stop" >&2
	exit 2
	;;
esac
