#!/usr/bin/env bash
# Stands in for Claude Code's or Codex's interactive program. It runs what a message has between backticks, with a
# spinner, and keeps what it was sent in heard.txt. A message with the word ASK leads to a dialog, which ignores a paste.
[[ $1 == --version ]] && { echo 999.0.0; exit; }
export OWN=${CLAUDE_CONFIG_DIR:-$CODEX_HOME}
input= dialog= words=()
trap 'exit 0' USR1 # As when the person quits it.

draw() {
  printf '\e[H\e[2J'
  printf '  %s\n' "${words[@]}" "$1"
  printf '─%.0s' {1..80}
  if [[ $dialog ]]; then printf '\n Do you want to proceed?\n esc to cancel'; return; fi
  printf '\n\n? for shortcuts\e[A\r> %s' "${input//$'\n'/ }"
}

take() {
  printf '%s\n' "$1" | tee -a "$OWN/history" >>heard.txt
  [[ $1 == /exit ]] && exit 0
  [[ $1 == *ASK* ]] && dialog=1
  [[ $1 =~ \`([^\`]*)\` ]] || { words+=("I have read that."); return; }
  bash -c "${BASH_REMATCH[1]}" >"$OWN/output" 2>&1 &
  local job=$! tick=0 key
  while kill -0 $job 2>/dev/null; do
    draw "Working $((tick++))"
    IFS= read -rsn1 -t 0.2 key && [[ $key == $'\e' ]] && { kill $job; echo Interrupted >"$OWN/output"; }
  done
  mapfile -t -O ${#words[@]} words <"$OWN/output"
}

stty -echo -icanon
printf '\e[?1049h\e[?2004h'
if [[ " $* " == *" --continue "* || " $* " == *" resume --last "* ]]; then
  [[ -e $OWN/history ]] || { echo "No conversation found to continue"; exit 1; }
  words+=("Continued.")
else
  take "${*: -1}"
fi
while draw && IFS= read -rsN1 key; do
  if [[ $key == $'\e' ]]; then
    IFS= read -rsN5 -t 0.1 key && [[ $key == '[200~' ]] || continue
    IFS= read -rsd $'\e' pasted && IFS= read -rsN5 key
    [[ $dialog ]] || input+=$pasted
  elif [[ $key == $'\n' || $key == $'\r' ]]; then
    if [[ $dialog ]]; then dialog= && echo ALLOWED >>heard.txt; else message=$input input= && take "$message"; fi
  elif [[ $key == $'\x7f' ]]; then
    input=${input%?}
  elif [[ ! $dialog ]]; then
    input+=$key
  fi
done
