# Turns a lap time such as 1:21.046 into milliseconds.
to_millis() {
  local minutes seconds millis
  IFS=':.' read -r minutes seconds millis <<< "$1"
  echo $(((minutes * 60 + seconds) * 1000 + millis))
}
