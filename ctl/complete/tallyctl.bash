# shellcheck shell=bash
# Completion for tallyctl, which works out the candidates itself and quotes them. They never pass
# through eval or compgen -W, either of which would run a session named $(command).
_tallyctl() {
	local kind word program=$1

	[[ $program != \~/* ]] || program=$HOME/${program#*/}
	COMPREPLY=()
	while IFS= read -r word; do
		kind=${word%% *}
		case $kind in
		word) COMPREPLY+=("${word#word }") ;;
		files) compopt -o default ;;
		commands)
			compopt -o filenames
			mapfile -t COMPREPLY < <(compgen -c -- "$2")
			;;
		esac
	done < <("$program" __complete "${COMP_LINE:0:COMP_POINT}" "$2" 2>/dev/null </dev/null)
	if [[ ${#COMPREPLY[@]} == 1 && ${COMPREPLY[0]} == --*= ]]; then
		compopt -o nospace
	fi
}

complete -F _tallyctl tallyctl
