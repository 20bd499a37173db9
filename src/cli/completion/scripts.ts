// Each script hands pitwall the words up to the cursor, and gets lines of `word<TAB>meaning`.
// Where it gets none, the shell completes a file's name.

export const SCRIPTS = {
  bash: `_pitwall() {
  local word _
  COMPREPLY=()
  while IFS=$'\\t' read -r word _; do
    COMPREPLY+=("$word")
  done < <(pitwall completion bash -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _pitwall pitwall
`,
  zsh: `#compdef pitwall
_pitwall() {
  local -a lines
  lines=(\${(f)"$(pitwall completion zsh -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  lines=("\${(@)lines/$'\\t'/:}")
  if (( $#lines )); then _describe pitwall lines; else _files; fi
}
if [[ $funcstack[1] == _pitwall ]]; then _pitwall; else compdef _pitwall pitwall; fi
`,
  fish: `function __pitwall_candidates
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l lines (pitwall completion fish -- $words[2..] "$current" 2>/dev/null)
    if set -q lines[1]
        printf '%s\\n' $lines
    else
        __fish_complete_path "$current"
    end
end
complete --command pitwall --no-files --arguments '(__pitwall_candidates)'
`,
};
