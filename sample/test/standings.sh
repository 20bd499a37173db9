ranked() { printf '%s\n' "$@" | standings | cut -d' ' -f1 | tr '\n' ' '; }

expect "more points first" "car7 car3 " "$(ranked "car3 12" "car7 18")"
expect "25 beats 9" "car3 car7 " "$(ranked "car7 9" "car3 25")"
expect "ties go by name" "car3 car7 " "$(ranked "car7 10" "car3 10")"
