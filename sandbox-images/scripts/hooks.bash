# Makes an interactive bash report what it does, as marks in its own output. The nonce in each mark
# is framing, not security. To run a staged command, the engine types:
#   __pw_begin PID SERIAL [-GROUP...] && :; eval -- "$__pw_command"; { __pw_end $?; } 2>/dev/null
# `2>/dev/null` keeps these functions out of `set -x`, here and below.

unset __pw_hooks PROMPT_COMMAND HISTFILE HISTCONTROL HISTIGNORE TMOUT PS0 PS1
export -n __pw_scratch __pw_nonce __pw_ps1
PS1=$__pw_ps1
__pw_armed= __pw_agent= __pw_status= __pw_doomed= __pw_probing= __pw_last=0 __pw_serial=0 __pw_seen=1

__pw_mark() {
  builtin printf '\e]7770;%s;%s\a' "$__pw_nonce" "$1" >/dev/tty
}

__pw_mark_escaped() {
  local IFS=';' fields=("${@//'%'/%25}")
  fields=("${fields[@]//;/%3b}")
  fields=("${fields[@]//$'\n'/%0a}")
  fields=("${fields[@]//$'\t'/%09}")
  __pw_mark "${fields[*]//[[:cntrl:]]/?}"
}

# Puts back whatever a command replaced.
__pw_arm() {
  [[ ${PROMPT_COMMAND[99]-${PROMPT_COMMAND-}}/${PS0-}/${PS1-} == "$__pw_armed" ]] || __pw_hook_prompts
  [[ -t 0 ]] || exec </dev/tty
  [[ -t 1 ]] || exec >/dev/tty
  trap '{ __pw_interrupt; } 2>/dev/null' URG
}

__pw_hook_prompts() {
  local hook='{ __pw_prompt $?; } 2>/dev/null' enter="\e]7770;$__pw_nonce;enter\a"
  if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 501)); then
    PROMPT_COMMAND[99]=$hook
  elif [[ ${PROMPT_COMMAND-} != *"$hook"* ]]; then
    PROMPT_COMMAND=$hook$'\n'${PROMPT_COMMAND-}
  fi
  [[ ${PS0-} == *"$enter"* ]] || PS0=${PS0-}$enter
  local opening="\[\e]7770;$__pw_nonce;ps1\a\]" closing="\[\e]7770;$__pw_nonce;ps1-end\a\]" text=${PS1-}
  text=${text//"$opening"}
  PS1=$opening${text//"$closing"}$closing
  __pw_armed=${PROMPT_COMMAND[99]-$PROMPT_COMMAND}/$PS0/$PS1
}

__pw_begin() {
  __pw_command=
  # The jobs that were paused while this line was typed.
  (($# < 3)) || builtin kill -CONT -- "${@:3}" 2>/dev/null
  # Not a line that was meant for a shell that has died since, and no command twice.
  [[ $1 == "$$" && $2 -gt $__pw_serial ]] || return
  IFS= builtin read -rd '' __pw_command <"$__pw_scratch/staged"
  builtin history -s -- "$__pw_command"   # In place of the line that the engine typed.
  [[ ${PIPESTATUS-} ]] || unset PIPESTATUS   # bash 5.2 leaves it dead when a prompt hook ran before any command.
  [[ -t 2 ]] || exec 2>/dev/tty
  __pw_record "$2" 2>/dev/null
  __pw_catch_errors
  __pw_agent=1 __pw_status= __pw_doomed= __pw_probing= __pw_serial=$2
  __pw_mark begin
  return "$__pw_last"
}

# For the side channel: that a command runs, its tag, the newest process before it, and the time.
__pw_record() {
  local IFS=' ' _ last_pid=0 now=0
  export PITWALL_COMMAND=$__pw_nonce-$$-$1
  { builtin read -r _ _ _ _ last_pid </proc/loadavg && builtin read -r now _ </proc/uptime; } || :
  builtin echo "1 $PITWALL_COMMAND $last_pid $now" 1<>"$__pw_scratch/command" || :
}

# Keys that the agent meant for a program must not become a command of this shell.
__pw_drain() {
  local flag= line=
  builtin printf 0 1<>"$__pw_scratch/command" || :
  builtin read -r flag <"$__pw_scratch/keys" || :
  [[ $flag == 1 ]] || return 0
  __pw_mark drain
  while [[ $line != *"#$__pw_nonce" && -t 0 ]]; do IFS= builtin read -rs line || :; done
  builtin printf 0 1<>"$__pw_scratch/keys"
}

__pw_end() {
  set +euvx
  __pw_status=$1
  __pw_arm
  __pw_mark end
}

__pw_prompt() {
  local typed= jobs='\j' count=$((HISTCMD - __pw_seen))
  __pw_last=$1
  if [[ $__pw_agent ]]; then
    set +euvx
    __pw_last=${__pw_status:-$1}
  elif ((count > 0)); then
    HISTTIMEFORMAT= builtin history $count >|"$__pw_scratch/typed"
    IFS= builtin read -rd '' -n 4000 typed <"$__pw_scratch/typed" || :
  fi
  __pw_agent= __pw_seen=$HISTCMD
  __pw_arm
  __pw_drain
  if [[ $typed || ${PWD-} == *[%\;[:cntrl:]]* ]]; then
    __pw_mark_escaped prompt "$__pw_last" "${PWD-}" "$typed" "$__pw_serial" "${jobs@P}"
  else
    __pw_mark "prompt;$__pw_last;${PWD-};;$__pw_serial;${jobs@P}"
  fi
}

# Drops the rest of the agent's command and keeps the shell: bash goes back to its prompt on SIGINT.
__pw_abandon() {
  [[ $__pw_agent && $BASHPID == "$$" ]] || return 0
  __pw_end "$1"
  trap - INT
  builtin kill -INT $$
  # Commands for the signal to land on. Not an endless loop: during `$(...)`, bash puts the signal off.
  local _; for _ in {1..100}; do :; done
}

__pw_catch_errors() {
  set -E
  trap '{ __pw_failed $?; } 2>/dev/null' ERR
}

# Under `set -e`, ends the command where bash would end the shell.
__pw_failed() {
  if [[ $__pw_probing ]]; then
    __pw_probing=
  elif [[ $- == *e* || $__pw_doomed ]]; then
    __pw_abandon "$1"
  fi
}

# Leaving two nested traps at once would disable the ERR trap for good. So if that trap is running,
# which shows in `false` not setting it off, the leaving is left to it.
__pw_interrupt() {
  __pw_arm
  [[ $__pw_agent ]] || return 0
  set +e
  __pw_catch_errors
  __pw_doomed=1 __pw_probing=1
  false
  [[ $__pw_probing ]] || __pw_abandon 130
  __pw_probing=
}

exit() {
  { local status=${1-$?}; [[ $status == *[!0-9]* ]] || __pw_abandon $((10#$status & 255)); } 2>/dev/null
  builtin exit "$status"
}

__pw_mark "hello;$$"
__pw_prompt 0
