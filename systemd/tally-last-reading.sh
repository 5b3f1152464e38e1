#!/bin/sh
# For sessiond.service, before its SIGTERM: if the consumer is about to go too, and this is no
# restart, nothing will hold the counters. SIGUSR1 has the daemon read them one last time.
set -eu

job_of() {
	systemctl list-jobs --no-legend "$1" | { read -r _ _ type state && echo "$type $state"; }
}

[ -n "${MAINPID-}" ] && [ "$(job_of sessiond.service)" = "stop running" ] || exit 0
case $(job_of tally-consumerd.service) in
"stop waiting" | "restart waiting")
	kill -USR1 "$MAINPID"
	# Signals can overtake one another, so the SIGTERM has to wait.
	while kill -0 "$MAINPID" 2>/dev/null; do
		sleep 0.02
	done
	;;
esac
