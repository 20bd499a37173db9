# Runs a headless Chromium until it is killed, trying each one that it finds until one starts.
#   arguments: a new folder for all that the browser writes, the prefix of a browser from npm under the home folder,
#              and the browser's flags
#   output:    the sandbox's proxy settings, then for each browser its path and whatever it prints

folder=$1 from_npm=$HOME/$2
shift 2
exec 2>&1
mkdir -m 700 "$folder" && cd "$folder" || exit
workspace=$OLDPWD
export TMPDIR=$folder XDG_CONFIG_HOME=$folder
echo "Proxy: ${https_proxy-} ${no_proxy-}"

try() {
  [[ -f $1 && -x $1 ]] || return
  echo "Trying $1"
  "$@" --user-data-dir="$(mktemp -d "$folder/XXXXXX")" about:blank 2>&1 | while IFS= read -r line || [[ $line ]]; do
    printf '%s\n' "$line"
    # The engine holds the last bytes of a script's output back, in case they begin its end marker.
    [[ $line != "DevTools listening"* ]] || printf '%256s\n'
  done
}

for name in chromium chromium-browser google-chrome google-chrome-stable chrome chrome-headless-shell; do
  try "$(type -P $name)" "$@"
done

shopt -s nullglob
for cache in "${PLAYWRIGHT_BROWSERS_PATH-}" "${PUPPETEER_CACHE_DIR-}" "${XDG_CACHE_HOME-}"/ms-playwright \
  ~/.cache/{ms-playwright,puppeteer} ~/Library/Caches/ms-playwright /ms-playwright \
  "$workspace"/node_modules/playwright-core/.local-browsers "$workspace"/.cache/puppeteer; do
  [[ -d $cache ]] || continue
  for browser in "$cache"/chrom*/{,*/}chrome-*/{chrome-headless-shell,headless_shell,chrome,*.app/Contents/MacOS/*}; do
    try "$browser" "$@"
  done
done

for browser in /Applications/{Chromium,Google\ Chrome}.app/Contents/MacOS/*; do try "$browser" "$@"; done

# The package holds the browser, its libraries and a font, each compressed with Brotli.
packed=$from_npm/node_modules/@sparticuz/chromium/bin
[[ -d $packed ]] && cd "$from_npm" || exit
unpack() { node -e 'process.stdout.write(zlib.brotliDecompressSync(fs.readFileSync(process.argv[1])))' "$1"; }
if [[ ! -x chromium ]]; then
  for archive in "$packed"/*.tar.br; do unpack "$archive" | tar xf -; done
  echo "<fontconfig><dir>/usr/share/fonts</dir><dir>$PWD/fonts</dir><cachedir>$PWD</cachedir></fontconfig>" >fonts.conf
  unpack "$packed/chromium.br" >chromium && chmod +x chromium
fi
LD_LIBRARY_PATH=$PWD/lib FONTCONFIG_PATH=$PWD try "$PWD/chromium" "$@"
