import path from "node:path";
import { CACHE_PATH } from "../../../sandbox/backend.ts";

/** Variables that make every stack's tools work unattended. */
export function stackEnv(): Record<string, string> {
  return {
    // A folder of the workspace for the front of each shell's PATH, which only the sandbox itself knows.
    PITWALL_WORKSPACE_BIN: ".venv/bin",
    POETRY_VIRTUALENVS_IN_PROJECT: "true",
    PIP_DISABLE_PIP_VERSION_CHECK: "1",
    COREPACK_ENABLE_DOWNLOAD_PROMPT: "0",
    COREPACK_ENABLE_AUTO_PIN: "0",
    npm_config_audit: "false",
    npm_config_fund: "false",
    npm_config_update_notifier: "false",
    // Go's read-only modules could not be removed by anyone but root.
    GOFLAGS: "-modcacherw",
    // An image's git-lfs would turn new files into pointers to content that never leaves the sandbox.
    GIT_CONFIG_NOSYSTEM: "1",
    // Maven's own image sets this to a folder, which older Maven wrappers take for an argument.
    MAVEN_CONFIG: "",
  };
}

/** Points package managers into the cache. `LINK_CACHES` does it for those that take no variable. */
export function cacheEnv(cachePath: string): Record<string, string> {
  const at = (name: string): string => path.posix.join(cachePath, name);
  return {
    npm_config_cache: at("npm"),
    pnpm_config_store_dir: at("pnpm"),
    YARN_GLOBAL_FOLDER: at("yarn"),
    // For Yarn 1 and node-gyp. YARN_CACHE_FOLDER would take a newer Yarn away from a committed cache.
    XDG_CACHE_HOME: at("xdg"),
    BUN_INSTALL_CACHE_DIR: at("bun"),
    COREPACK_HOME: at("corepack"),
    PIP_CACHE_DIR: at("pip"),
    POETRY_CACHE_DIR: at("poetry"),
    UV_CACHE_DIR: at("uv"),
    // Hard links cannot cross from the cache's mount to the workspace's.
    UV_LINK_MODE: "copy",
    GOMODCACHE: at("go/modules"),
    GOCACHE: at("go/build"),
    // Without a sandbox the JVM finds the person's real home, and so misses the links.
    ...(cachePath !== CACHE_PATH && {
      GRADLE_USER_HOME: at("gradle"),
      // In a sandbox, gradle.properties turns the progress bars off.
      GRADLE_OPTS: "-Dorg.gradle.console=plain",
      // Maven's script splits its options at spaces, quoted or not.
      ...(!/\s/.test(cachePath) && { MAVEN_OPTS: `-Dmaven.repo.local=${at("maven/repository")}` }),
    }),
  };
}

// CARGO_HOME and GRADLE_USER_HOME would move config and logs along with the downloads, and projects set MAVEN_OPTS
// for themselves. npm warns of the variable that pnpm 10 reads.
/** Once for each sandbox, as its home folder starts empty. If this fails, the tools only download more. */
export const LINK_CACHES = `
  mkdir -p "$1"/cargo/{registry,git} "$1"/maven/{repository,wrapper} "$1"/gradle/{caches,wrapper} \\
    ~/.cargo ~/.m2 ~/.gradle ~/.config/pnpm
  ln -sf "$1"/maven/{repository,wrapper} ~/.m2/
  ln -sf "$1"/gradle/{caches,wrapper} ~/.gradle/
  ln -sf "$1"/cargo/{registry,git,.package-cache,.package-cache-mutate} ~/.cargo/
  echo "store-dir=$1/pnpm" > ~/.config/pnpm/rc`;
