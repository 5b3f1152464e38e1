#!/bin/bash
# Usage: run.sh BUILD TARGET [LIBFUZZER_OPTION...]
# Fuzzes one target of an instrumented build, and prints one line about it. The inputs that it
# learns from collect in BUILD/corpus/, and one that fails goes to BUILD/findings/.
set -euo pipefail

build=$1 target=$2
log=$build/findings/$target.log
mkdir -p "$build/corpus/$target" "$build/findings"

# The daemons' targets write a journal for each input.
[[ -w /dev/shm ]] && parent=/dev/shm || parent=${TMPDIR:-/tmp}
scratch=$(mktemp -d -p "$parent")
trap 'rm -rf "$scratch"' EXIT

TIMEFORMAT='%1U %1S'
status=0
times=$({ time TMPDIR=$scratch UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 \
	"$build/tests/fuzz/$target" -max_len=8192 -timeout=40 -print_final_stats=1 -print_funcs=0 \
	-artifact_prefix="$build/findings/$target-" "${@:3}" \
	"$build/corpus/$target" "$(dirname "$0")/corpus/$target" >"$log" 2>&1; } 2>&1) || status=$?

awk -v target="$target" -v times="$times" '
	/ cov: / { edges = $0; sub(/.* cov: /, "", edges) }
	/^stat::number_of_executed_units/ { inputs = $2 }
	END {
		split(times, spent)
		printf "%-16s %9d inputs %6d edges %7.1f CPU s\n", target, inputs, edges, spent[1] + spent[2]
	}' "$log"
if ((status)); then
	grep -v '^#[0-9]' "$log" | tail -n 80 >&2
	exit 1
fi
