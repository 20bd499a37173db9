expect "a plain lap" 81146 "$(to_millis 1:21.146)"
expect "seconds of 08" 68500 "$(to_millis 1:08.500)"
expect "a leading zero in millis" 80010 "$(to_millis 1:20.010)"
