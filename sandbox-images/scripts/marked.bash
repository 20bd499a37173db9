# Finds all that a piped program has started, in any session and with any parent. Each such process carries the
# program's mark twice: in a variable, and as its limit on file locks, which Linux hands down and does not enforce.
# So clearing the environment does not shed it.

# Sets `marked` to their ids. On Linux that takes builtins only.
find_marked() {
  local process stat limits variables
  marked=()
  if [[ ! -r /proc/self/stat ]]; then
    # Those with the variable, then whatever shares a group with one of them or descends from one.
    marked=($(ps -AEww -o pid=,ppid=,pgid=,command= | awk -v mark="$1" '
      { parent[$1] = $2; group[$1] = $3 }
      index($0, " PITWALL_PROGRAM=" mark) { found[$1]; groups[$3] }
      END {
        for (id in parent) for (up = id; up > 1; up = parent[up]) if (up in found || group[up] in groups) { print id; break }
      }'))
    return
  fi
  for process in /proc/[0-9]*; do
    IFS= read -r stat <"$process/stat" && [[ ${stat##*) } != Z* ]] || continue
    # The variable is for where the limit cannot be set or seen, as under gVisor.
    { IFS= read -rd '' limits <"$process/limits"; [[ $limits == *" $1 "* ]]; } ||
      { mapfile -td '' variables <"$process/environ" && [[ " ${variables[*]} " == *" PITWALL_PROGRAM=$1 "* ]]; } &&
      marked+=("${process#/proc/}")
    limits=
  done
}

# Again and again, since one may fork while the others are killed.
kill_marked() {
  local round marked
  for ((round = 0; round < 100; round++)); do
    find_marked "$1"
    ((${#marked[@]})) || return 0
    kill -KILL "${marked[@]}"
  done
}

