import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { findRedactions, neededSettings } from "../../src/sandbox/backends/etc.ts";
import { findProgram } from "../../src/sandbox/backends/local-process.ts";
import { missingVersions } from "../../src/sandbox/backends/toolchains.ts";
import { hostAt } from "./available.ts";
import { engineOn, temporaryFolder, variants } from "./harness.ts";

const local = variants.filter(({ name }) => ["bubblewrap", "none"].includes(name));
const bubblewrap = local.filter(({ name }) => name === "bubblewrap");

const sh = (script: string) => `#!/bin/sh\n${script}\n`;

/** A home folder. `-> target` is a link, a text with `#!` is a program, and `@` stands for the folder itself. */
function homeWith(files: Record<string, string>, ...onPath: string[]) {
  // No space in its name, which a `#!` line could not hold.
  const HOME = realpathSync(mkdtempSync(path.join(tmpdir(), "pitwall-home-")));
  onTestFinished(() => rmSync(HOME, { recursive: true }));
  for (const [name, text] of Object.entries(files)) {
    const [file, content] = [path.join(HOME, name), text.replaceAll("@/", `${HOME}/`)];
    mkdirSync(path.dirname(file), { recursive: true });
    if (content.startsWith("-> ")) symlinkSync(content.slice(3), file);
    else writeFileSync(file, content, { mode: content.startsWith("#!") ? 0o755 : 0o644 });
  }
  const PATH = [...onPath.map((entry) => path.join(HOME, entry)), "/usr/bin", "/bin"].join(":");
  return { HOME, PATH, PYENV_ROOT: `${HOME}/.pyenv`, NVM_DIR: `${HOME}/.nvm`, JAVA_HOME: "" };
}

const beside = (file: string) => sh(`cat "$(dirname "$(readlink -f "$0")")/${file}"`);

describe.each(bubblewrap)("$title", (variant) => {
  const open = async (env: ReturnType<typeof homeWith>) =>
    (await engineOn(variant, env)).open({ env: { THEIRS: env.HOME } });

  test("runs a program however it was installed, and shows nothing private around it", async () => {
    const env = homeWith(
      {
        ".local/bin/pipx-tool": "-> @/.local/share/pipx/venvs/tool/bin/tool",
        ".local/share/pipx/venvs/tool/bin/tool": "#!@/.local/share/pipx/venvs/tool/bin/python\n",
        ".local/share/pipx/venvs/tool/bin/python": "-> @/.local/share/uv/python/latest/bin/python3",
        ".local/share/uv/python/latest": "-> cpython-3.12.1",
        ".local/share/uv/python/cpython-3.12.1/bin/python3": sh("cat @/.local/share/uv/python/latest/lib/os"),
        ".local/share/uv/python/cpython-3.12.1/lib/os": "pipx\n",
        ".local/bin/npm-tool": "-> ../lib/node_modules/tool/bin/cli",
        ".local/lib/node_modules/tool/bin/cli": beside("../../dependency/index"),
        ".local/lib/node_modules/dependency/index": "npm\n",
        ".local/share/pnpm/pnpm-tool": sh(
          'basedir=$(dirname "$0")\ncat "$basedir/global/5/node_modules/a/cli.js"',
        ),
        ".local/share/pnpm/global/5/node_modules/a/cli.js": "pnpm\n",
        ".local/bin/wrapper": sh('exec "$HOME/.tool/bin/tool"'),
        ".tool/bin/tool": beside("../share/text"),
        ".tool/share/text": "wrapper\n",
        ".local/bin/zig": "-> @/tools/zig-0.13/zig",
        "tools/zig-0.13/zig": beside("lib/std"),
        "tools/zig-0.13/lib/std": "unpacked\n",
        ".sdkman/candidates/maven/current": "-> 3.9",
        ".sdkman/candidates/maven/3.9/bin/sdk-mvn": beside("../conf/settings.xml"),
        ".sdkman/candidates/maven/3.9/lib/maven.jar": "",
        ".sdkman/candidates/maven/3.9/conf/settings.xml": "<a><servers>hush</servers>sdkman</a>\n",
        ".linuxbrew/bin/brewed": "-> ../Cellar/brewed/1/bin/brewed",
        ".linuxbrew/Cellar/brewed/1/bin/brewed": sh("cat @/.linuxbrew/etc/fonts/fonts.conf"),
        ".linuxbrew/etc/fonts/fonts.conf": "brew\n",
        "conda/condabin/conda": "#!@/conda/bin/python\n",
        "conda/bin/python": sh("cat @/conda/lib/conda"),
        "conda/lib/conda": "conda\n",
        ".dotnet/dotnet": beside("host/fxr/version"),
        ".dotnet/host/fxr/version": "dotnet\n",
        ".dotnet/corefx/cryptography/x509stores/my/A1.pfx": "hush",
        ...Object.fromEntries(
          [
            ...[".local/share/keyring", ".local/share/pipx/logs/log", ".tool/token", "tools/zig-0.13/notes"],
            ...[".linuxbrew/etc/npmrc", "conda/.condarc", ".local/bin/.env", ".local/share/pnpm/rc"],
          ].map((file) => [file, "hush"]),
        ),
      },
      ...[".local/bin", ".local/share/pnpm", ".sdkman/candidates/maven/current/bin", ".linuxbrew/bin"],
      ...["conda/condabin", ".dotnet"],
    );
    const box = await open(env);
    expect(
      await box.output("pipx-tool; npm-tool; pnpm-tool; wrapper; zig; sdk-mvn; brewed; conda; dotnet"),
    ).toBe("pipx\nnpm\npnpm\nwrapper\nunpacked\n<a>sdkman</a>\nbrew\nconda\ndotnet\n");
    expect(await box.output('grep -rl hush "$THEIRS"')).toBe("");
  });

  test("leaves out a program that would need a checkout, a private file or a missing interpreter", async () => {
    const env = homeWith(
      {
        "work/.git/HEAD": "hush",
        "work/bin/tool": sh("echo hush"),
        ".token": "hush",
        "letters/send": sh("echo hush"),
        "bin/linked": "-> @/work/bin/tool",
        "bin/wrapping": sh("exec @/work/bin/tool"),
        "bin/reading": sh("cat ~/.token"),
        "bin/calling": sh("@/letters/send"),
        ".config/keys/load.sh": sh("KEY=hush"),
        "bin/sourcing": sh(". ~/.config/keys/load.sh"),
        "bin/.keys": sh("KEY=hush"),
        "bin/loading": sh(". ~/bin/.keys"),
        "bin/importing": "#!/bin/sh python\nimport helper\n",
        "bin/helper.py": "hush",
        "bin/homeless": "#!/usr/bin/env no-such-interpreter\n",
        "prefix/bin/interpreted": "#!@/work/bin/tool\n",
        "prefix/bin/editable": sh(":"),
        "prefix/lib/python3.12/site-packages/a.dist-info/direct_url.json": '{"dir_info": {"editable": true}}',
        "prefix/lib/python3.12/site-packages/a.dist-info/RECORD": "../../../bin/editable,,\n",
        "prefix/bin/sound": sh("echo sound"),
        "prefix/share": "-> @/letters",
      },
      ...["bin", "prefix/bin"],
    );
    const box = await open(env);
    const names = "linked wrapping reading calling sourcing loading importing homeless interpreted editable";
    expect(await box.output(`command -v ${names}; sound; grep -Rl hush "$THEIRS"`)).toBe("sound\n");
  });

  test.runIf(findProgram("cc", hostAt("/")))("runs a binary whose library lies beside it", async () => {
    const env = homeWith({ "bin/notes": "hush", "a.c": "int a() { return 42; }" }, "bin");
    const build = `cc -shared a.c -o bin/liba.so && chmod -x bin/liba.so
      echo 'int a(); int main() { return a(); }' | cc -xc - -o bin/answer -Lbin -la '-Wl,-rpath,$ORIGIN'`;
    execFileSync("sh", ["-c", build], { cwd: env.HOME });
    expect(await (await open(env)).output('answer; echo $?; ls -1 "$THEIRS/bin"')).toBe(
      "42\nanswer\nliba.so\n",
    );
  });

  test("sees a program that was installed since the last start", async () => {
    const env = homeWith({ "bin/old": sh(":") }, "bin");
    const engine = await engineOn(variant, env);
    await engine.open();
    writeFileSync(`${env.HOME}/bin/new`, sh("echo new"), { mode: 0o755 });
    expect(await (await engine.open({ workspace: "second" })).output("new")).toBe("new\n");
  });
});

/** Versions that no real machine has. */
const VERSIONS = {
  ...Object.fromEntries(
    ["3.70.2", "3.70.13", "3.80.1", "3.90.0"].flatMap((version) => [
      [`.pyenv/versions/${version}/bin/python3`, sh(`echo ${version}`)],
      [`.pyenv/versions/${version}/bin/python`, "-> python3"],
    ]),
  ),
  ".pyenv/version": "3.80\n",
  ".pyenv/versions/3.80.1/etc/npmrc": "//registry.test/:_authToken=hush\n",
  ".pyenv/shims/python3": sh("exit 1"),
  ".pyenv/shims/python": sh("exit 1"),
  ".pyenv/shims/uninstalled": sh("exit 1"),
  "bin/pyenv": sh('ls "$PYENV_ROOT/versions/$(cat .python-version)/bin/$2" || echo /bin/false'),
  ".local/share/uv/python/cpython-3.60.4-linux-x86_64-gnu/bin/python3": sh("echo 3.60.4"),
  ".nvm/versions/node/v70.1.0/bin/node": sh("echo v70.1.0"),
  ".nvm/versions/node/v70.1.0/bin/npm": "#!/usr/bin/env node\n",
  ".nvm/versions/node/v70.1.0/include/node/node_version.h": "#define NODE_MAJOR_VERSION 22\n",
  ".nvm/versions/node/v80.0.0/bin/node": sh("echo v80.0.0"),
  ".sdkman/candidates/java/70-tem/bin/java": sh("echo 70"),
  ".sdkman/candidates/java/70-tem/lib/jrt-fs.jar": "",
  ".sdkman/candidates/java/70-tem/release": 'JAVA_VERSION="70.0.2"\n',
  ".local/share/mise/shims/ruby": sh("exit 1"),
  ".local/share/mise/installs/ruby/3.1.0/bin/ruby": sh("echo ruby 3.1.0"),
  ".local/share/mise/installs/ruby/3.2.0/bin/ruby": sh("echo ruby 3.2.0"),
  ".config/mise/config.toml": '[tools]\nruby = "3.1"\n',
};
const withVersions = () =>
  homeWith(VERSIONS, "bin", ".pyenv/shims", ".local/share/mise/shims", ".nvm/versions/node/v80.0.0/bin");

describe.each(local)("$title", (variant) => {
  test("takes the newest installed version in range, and keeps the others at hand", async () => {
    const versions = { python: { max: "3.70" }, node: { min: "70", max: "79" }, java: { min: "70" } };
    const box = await (await engineOn(variant, withVersions())).open({ versions });
    await box.run("echo 3.80.1 > .python-version");
    expect(await box.output('python3; python; echo $UV_PYTHON; npm; java; "$JAVA_HOME/bin/java"')).toBe(
      "3.70.13\n3.70.13\n3.70\nv70.1.0\n70\n70\n",
    );
    expect(await box.output("python3.90; python3.60")).toBe("3.90.0\n3.60.4\n");
  });

  test("keeps the person's default when it is in range", async () => {
    const versions = { python: { min: "3.70" }, node: { min: "70" } };
    const box = await (await engineOn(variant, withVersions())).open({ versions });
    expect(await box.output("python3; node")).toBe("3.80.1\nv80.0.0\n");
  });

  test("takes the preferred version or the nearest older one, and gives node-gyp its headers", async () => {
    const versions = { python: { min: "3.70", preferred: "3.85" }, node: { preferred: "71" } };
    const box = await (await engineOn(variant, withVersions())).open({ versions });
    expect(await box.output("python3; node")).toBe("3.80.1\nv70.1.0\n");
    if (variant.name === "bubblewrap")
      expect(
        await box.output(
          'cd "$npm_config_nodedir" && cd "$npm_package_config_node_gyp_nodedir" && ls include/node',
        ),
      ).toBe("node_version.h\n");
  });

  test("a shim obeys the project's pin if that is installed, and otherwise runs the person's default", async () => {
    const box = await (await engineOn(variant, withVersions())).open();
    expect(await box.output("echo 3.70.2 > .python-version; python3")).toBe("3.70.2\n");
    expect(await box.output("echo 3.70.5 > .python-version; python3; ruby")).toBe("3.80.1\nruby 3.1.0\n");
    expect(await box.output("command -v uninstalled")).toBe("");
    if (variant.name === "bubblewrap") expect(await box.output('grep -rl hush "$PYENV_ROOT"')).toBe("");
  });
});

test("says which version is missing, and how to get it", async () => {
  const env = withVersions();
  const host = hostAt(temporaryFolder(), { env: { ...env, PATH: env.PATH.replace(":/usr/bin:/bin", "") } });
  const versions = { python: { min: "3.70" }, node: { min: "72", max: "74" } };
  const [text, ...others] = await missingVersions(host, "none", versions);
  expect(text).toMatch(/^This project needs Node.js 72 to 74, and this machine has only .*70.1.0, 80.0.0\. /);
  expect(text).toContain("The task runs with 80.0.0, so its set-up or check may fail.");
  expect(text).toContain("`nvm install 74`, or use Docker.");
  expect(others).toEqual([]);
  expect(await missingVersions(host, "docker", versions)).toEqual([]);
});

test("shows the settings that programs need, without the secrets in them", () => {
  const { HOME: etc } = homeWith({
    "maven/m2.conf": "main is Maven\n",
    "maven/settings.xml":
      "<s><!-- hush --><servers><password>hush</password></servers><url>https://a:hush@b/</url></s>",
    "php/php.ini": 'memory_limit = 1G\nmysqli.default_pw = "hush"\n',
    "R/Rprofile.site": 'Sys.setenv(GITHUB_PAT = "hush")\n',
    "java-17/management/jmxremote.password": "role hush",
    "ssl/certs/site.pem": "public\n-----BEGIN PRIVATE KEY-----\nhush\n-----END PRIVATE KEY-----",
    "ssl/private/site.key": "hush",
    "chromium/master_preferences": '{\n"credentials_enable_service": false,\n"password_manager": {\n}}',
    "php/8.2/fpm/pool.d/www.conf": "env[DSN] = hush",
    "php/tokenizer.ini": "extension=tokenizer.so",
    "R/Renviron.site": "DB_PASS=hush\nSTRIPE_KEY=hush\nR_LIBS=/usr/lib/R",
    "chromium/policies/enrollment/CloudManagementEnrollmentToken": "hush",
    "java/spark.conf": "spark.master local\nspark.hadoop.fs.s3a.secret.key  hush",
    "java/site.xml":
      '<c><p><name>db.Password</name> <value>hush</value></p><e key="token">hush</e><r password="hush"><a/></r></c>',
    "pip.conf": "hush",
    npmrc: "hush",
  });
  writeFileSync(`${etc}/maven/own`, "hush", { mode: 0o600 });
  const needed = neededSettings(etc);
  expect(needed.filter((file) => /pip|npm|private/.test(path.relative(etc, file)))).toEqual([]);
  const redactions = [...findRedactions(needed, { byMode: true })];
  expect(Object.fromEntries(redactions.map(([file, text]) => [path.relative(etc, file), text]))).toEqual({
    "maven/settings.xml": "<s><url>https://b/</url></s>",
    "maven/own": "",
    "php/8.2/fpm/pool.d": null,
    "R/Renviron.site": "\n\nR_LIBS=/usr/lib/R",
    "chromium/policies/enrollment/CloudManagementEnrollmentToken": "",
    "java/spark.conf": "spark.master local\n",
    "java/site.xml": "<c><p></p><r ><a/></r></c>",
    "php/php.ini": "memory_limit = 1G\n\n",
    "R/Rprofile.site": "\n",
    "java-17/management/jmxremote.password": "",
    "ssl/certs/site.pem": "public\n",
  });
});
