# Owns the second terminal. Each line with the nonce starts a shell for the person, and when that shell has
# ended, so does all that it started.
# Given: $nonce, $prompt, $proxy and $quiet_proxy (addresses, or empty)

set -m   # Take the terminal back even from a shell that was killed.
trap : INT QUIT TERM

PATH=${PITWALL_WORKSPACE_BIN:+$PWD/$PITWALL_WORKSPACE_BIN:}$PATH
if [[ $PITWALL_JAVA_OPTIONS && ! $PITWALL_JDK_LINKED ]]; then
  export JAVA_TOOL_OPTIONS=$PITWALL_JAVA_OPTIONS${JAVA_TOOL_OPTIONS:+ $JAVA_TOOL_OPTIONS}
fi
if [[ $quiet_proxy ]]; then
  for name in {HTTP,HTTPS,YARN_HTTP,YARN_HTTPS}_PROXY http{,s}_proxy; do
    [[ ${!name} == "$proxy" ]] && export "$name=$quiet_proxy"
  done
fi
export GIT_OPTIONAL_LOCKS=0   # A `git status` here must not make one of the agent's git commands fail.

mark() { printf '\e]7770;%s;%s\a' "$nonce" "$1" || exit; }

# Sets `left` to the processes of this session, and the daemons that have left it with its tag.
find_left() {
  local process stat variables began
  left=()
  if [[ ! -r /proc/self/stat ]]; then
    for process in $(ps -o pid= -t "$(ps -o tty= -p $$ | tr -d ' ')"); do
      ((process != $$)) && kill -0 "$process" && left+=("$process")
    done
    return
  fi
  IFS= read -r stat </proc/$$/stat
  set -- ${stat##*) }
  began=${20}
  for process in /proc/[0-9]*; do
    IFS= read -r stat <"$process/stat" || continue
    set -- ${stat##*) }
    [[ $1 != Z && ${20} -ge $began && $process != /proc/$$ ]] || continue
    variables=()
    mapfile -td '' variables <"$process/environ"
    [[ $4 == "$$" || " ${variables[*]} " == *" PITWALL_SECOND_SHELL=$nonce "* ]] && left+=("${process#/proc/}")
  done
}

# A hang-up first, so that an editor can put its files in order.
end_left() {
  local round
  for round in {0..29}; do
    find_left
    ((${#left[@]})) || return
    if ((round == 0)); then kill -HUP "${left[@]}"; kill -CONT "${left[@]}"; fi
    ((round < 10)) || kill -KILL "${left[@]}"
    sleep 0.1
  done
}

while stty sane 2>/dev/null; mark ready; do
  # Keys that were typed ahead for the last shell are dropped here.
  until IFS= read -r line && [[ $line == *"$nonce" ]]; do [[ -t 0 ]] || exit; done
  # The outer subshell keeps bash's notice of a killed shell off the screen.
  (
    trap : INT QUIT TERM
    exec 2>/dev/null
    (
      mark "hello;$BASHPID"
      PITWALL_SECOND_SHELL=$nonce PS1=$prompt HISTFILE= exec bash --norc -i 2>&1
    )
    exit
  )
  end_left 2>/dev/null
done
