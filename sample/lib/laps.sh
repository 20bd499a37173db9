# Prints "DRIVER TIME" for each line of a CSV file.
read_laps() {
  local driver time
  while IFS=, read -r driver time; do
    echo "$driver $time"
  done < "$1"
}
