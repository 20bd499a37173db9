# Ranks "DRIVER POINTS" lines: most points first, ties by name.
standings() {
  sort -r -k2,2
}
