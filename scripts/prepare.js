// npm runs this before it packs, links or installs from git. It uses only what comes with Node.
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";

const { npm_config_global, npm_config_install_links, _PACOTE_NO_PREPARE_ } = process.env;

// npm passes --global on to the install by which it prepares a git clone. So that install
// skips the build's dependencies, and links the prefix to a clone that is about to be deleted.
if (_PACOTE_NO_PREPARE_ && npm_config_global === "true") {
  if (npm_config_install_links !== "true") {
    console.error("To install pitwall globally from git, run the same command with --install-links.");
    process.exit(1);
  }
  if (!existsSync("node_modules/esbuild")) {
    const env = Object.fromEntries(
      Object.entries(process.env).filter(
        ([name]) => !/^npm_config_(global|prefix|allow_scripts)$/.test(name),
      ),
    );
    execFileSync("npm", ["ci", "--include=dev", "--ignore-scripts", "--no-audit"], {
      env,
      stdio: ["ignore", 2, 2],
    });
  }
}
await import("./build.js");
