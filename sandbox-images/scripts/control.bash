# The control channel: runs one script after another. Every field ends with NUL.
#   request: nonce, input (a file, or - for this channel), number of words, the script and its arguments
#   reply:   nonce, process group, then raw standard output, nonce, exit code, standard error
# Given: $scratch

set -m        # Each script gets a process group of its own.
trap : TERM   # Outlive a `pkill bash`.

field() { IFS= read -rd '' "$1"; }

while field nonce && field input && field count; do
  [[ $nonce$count =~ ^[0-9a-f]+$ ]] || exit
  words=()
  while ((count--)); do
    field word || exit
    words+=("$word")
  done

  (
    printf '%s\0' "$nonce" $BASHPID
    exec 2>"$scratch/errors"
    [[ $input == - ]] || exec <"$input"
    exec bash --norc -c "${words[0]}" bash "${words[@]:1}"
  ) &
  job=$!
  until wait $job; status=$?; ! kill -0 $job; do :; done
  # A child that stayed behind would write into later replies, and may finish a write as it dies.
  for ((tries = 0; tries < 20; tries++)); do
    kill -KILL -- -$job || break
    sleep 0.01
  done

  errors=
  IFS= read -rd '' -n 16384 errors <"$scratch/errors"
  [[ -f $input ]] && : >"$input"
  printf '%s\0' "$nonce" "$status" "$errors"
done
