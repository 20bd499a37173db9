# Owns the terminal, and puts a fresh shell on it whenever the last one has ended.
# Given: $scratch, $nonce, $prompt, $hooks (the text of hooks.bash)

set -m   # Take the terminal back even from a shell that was killed.
# So that a project's virtual environment is active in every fresh shell.
PATH=${PITWALL_WORKSPACE_BIN:+$PWD/$PITWALL_WORKSPACE_BIN:}$PATH
# A JVM announces this variable at every start, so it is set only where the JDK's own files do not say the same.
if [[ $PITWALL_JAVA_OPTIONS && ! $PITWALL_JDK_LINKED ]]; then
  export JAVA_TOOL_OPTIONS=$PITWALL_JAVA_OPTIONS${JAVA_TOOL_OPTIONS:+ $JAVA_TOOL_OPTIONS}
fi
trap : INT QUIT TERM

while :; do
  # The subshell keeps bash's notice of a killed shell off the screen.
  (
    trap : INT QUIT TERM
    exec 2>/dev/null
    # No start-up file is read: the first prompt installs the hooks.
    __pw_scratch=$scratch __pw_nonce=$nonce __pw_ps1=$prompt __pw_hooks=$hooks \
      PROMPT_COMMAND='eval "$__pw_hooks"' HISTFILE= bash --norc -i 2>&1
    exit
  )
  printf '\e]7770;%s;died;%s\a' "$nonce" $? || exit
  stty sane 2>/dev/null
done
