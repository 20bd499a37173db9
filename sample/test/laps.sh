expect "one lap" "car7 1:21.046" "$(read_laps <(printf 'car7,1:21.046\n'))"
expect "no final line end" "car12 1:20.712" "$(read_laps data/monza.csv | tail -n 1)"
expect "Windows line ends" "car7 1:21.046" "$(read_laps <(printf 'car7,1:21.046\r\n'))"
