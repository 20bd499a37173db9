# The side channel: stages commands and signals processes. On Linux that takes builtins only, so it answers
# at once, even when the sandbox may start no more processes. Every field ends with NUL.
#   request: verb, argument
#   reply:   text
# Given: $scratch

trap : TERM   # Outlive a `pkill bash`.

# A shared folder can look like someone else's from inside a virtual machine.
printf '[safe]\n\tdirectory = *\n' >"$HOME/.gitconfig"

# One line for each process: its id, its parent, its group, the foreground group of its terminal, and its state.
list_processes() {
  [[ -r /proc/self/stat ]] || { ps -Ao pid=,ppid=,pgid=,tpgid=,state=; return; }
  for file in /proc/[0-9]*/stat; do
    IFS= read -r stat <"$file" || continue
    set -- ${stat##*) }
    echo "${stat%% *} $2 $3 $6 $1"
  done
}

# The TCP ports that the given processes listen on, on one line.
listening_ports() {
  local folders=("${@/#//proc/}") descriptors row
  if [[ ! -r /proc/self/stat ]]; then
    lsof -nP -a -p "$(IFS=,; echo "$*")" -iTCP -sTCP:LISTEN -Fn | sed -n 's/^n.*://p' | tr '\n' ' '
    return
  fi
  descriptors=$(ls -l "${folders[@]/%//fd}")
  [[ $descriptors == *socket:* ]] || return
  grep -h ' 0A ' /proc/net/tcp /proc/net/tcp6 | while read -ra row; do
    [[ $descriptors == *"socket:[${row[9]}]"* ]] && printf '%d ' "0x${row[1]#*:}"
  done
}

describe_job() {
  local process words
  echo "$(listening_ports "$@")"
  for process; do
    if [[ -r /proc/self/stat ]]; then
      mapfile -td '' words <"/proc/$process/cmdline"
    else
      words=("$(ps -o args= -p "$process")")
    fi
    [[ ${words[*]} && ${words[*]} != 'bash --norc -i' ]] && { printf %s "${words[*]}"; return; }
  done
}

folder_of() {
  if [[ -r /proc/self/stat ]]; then readlink "/proc/$1/cwd"; else lsof -a -p "$1" -d cwd -Fn | sed -n 's/^n//p'; fi
}

# The shell marks the command as over and then looks for this flag; here the order is the other way round.
# So either the shell sees the flag, or the keys are never typed.
announce_keys() {
  local running rest
  printf 1 1<>"$scratch/keys" && read -r running rest <"$scratch/command" && ((running)) && printf running
}

# A program carries the command's tag in its environment. A subshell does not, and is known by its age.
kill_offspring() {
  local shell=$1 running tag last_pid began process stat variables
  read -r running tag last_pid began <"$scratch/command" || return
  for process in /proc/[0-9]*; do
    IFS= read -r stat <"$process/stat" || continue
    set -- ${stat##*) }
    ((${20} >= 10#${began/./})) || continue
    mapfile -td '' variables <"$process/environ"
    if [[ " ${variables[*]} " == *" PITWALL_COMMAND=$tag "* ]] || (($2 == shell && ${stat%% *} > last_pid)); then
      # With its group, unless that is the shell's own.
      (($3 == shell || $3 <= 1)) || kill -KILL -- "-$3"
      ((${stat%% *} == shell)) || kill -KILL "${stat%% *}"
    fi
  done
}

printf 0 >"$scratch/keys"

while IFS= read -rd '' verb && IFS= read -rd '' argument; do
  case $verb in
    version) printf %s "$BASH_VERSION" ;;
    # Writing over the old text needs no new block, so short commands still run on a full disk.
    stage) { printf '%s\0' "$argument" 1<>"$scratch/staged"; } 2>&1 ;;
    list) list_processes ;;
    kill) kill $argument ;;
    reader) find_reader "$argument" 2>/dev/null ;;
    pause) pause_readers "$argument" 2>/dev/null ;;
    describe) describe_job $argument 2>/dev/null </dev/null ;;
    folder) folder_of "$argument" 2>/dev/null </dev/null ;;
    announce) announce_keys ;;
    offspring) kill_offspring "$argument" 2>/dev/null ;;
    marked) find_marked "$argument" 2>/dev/null </dev/null; printf %s "${marked[*]}" ;;
    kill-marked) kill_marked "$argument" 2>/dev/null </dev/null ;;
  esac
  printf '\0'
done
