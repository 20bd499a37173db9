#!/usr/bin/env bash
# Runs the named suites, or all of them.
cd "$(dirname "$0")/.." || exit
passed=0 failed=0

expect() {
  if [[ $3 == "$2" ]]; then
    passed=$((passed + 1))
    printf '\033[32mok\033[0m    %s\n' "$1"
  else
    failed=$((failed + 1))
    printf '\033[31mFAIL\033[0m  %s\n      wanted %q\n      got    %q\n' "$1" "$2" "$3"
  fi
}

(($#)) || set -- time standings laps
for suite; do
  source "lib/$suite.sh" || exit
  source "test/$suite.sh" || exit
done
echo "tests: $passed ok, $failed failing"
((failed == 0))
