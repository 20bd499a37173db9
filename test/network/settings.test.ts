import { execFileSync } from "node:child_process";
import { X509Certificate } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { devNull } from "node:os";
import { rootCertificates } from "node:tls";
import { describe, expect, it } from "vitest";
import {
  discoverNetwork,
  type NetworkSettings,
  PROXY_PORT,
} from "../../src/engine/services/network/settings.ts";
import { HOME_PATH } from "../../src/sandbox/backend.ts";
import { JDK_FILES } from "../../src/sandbox/backends/jdk.ts";
import { folderWith, serve } from "./support.ts";

/** Leaves out the machine's own config files, which may name real registries. */
const discover = (env: Record<string, string>) =>
  discoverNetwork({
    PIP_CONFIG_FILE: devNull,
    UV_CONFIG_FILE: devNull,
    NPM_CONFIG_GLOBALCONFIG: devNull,
    ...env,
  });

const inside = ({ sandboxEnv, files }: NetworkSettings) => JSON.stringify([sandboxEnv, files]);

/** Only for hosts that the settings name: any other would make it ask those registries. */
async function expectRegistries(settings: NetworkSettings, ...hosts: string[]) {
  for (const host of hosts) expect(await settings.isRegistry(host, 443), host).toBe(true);
}

it("points tools at the proxy inside, and keeps the person's own proxy out", () => {
  const settings = discover({ HTTPS_PROXY: "me:pass%21word@proxy.test:3128", OTHER: "private" });
  const proxy = `http://127.0.0.1:${PROXY_PORT}`;
  expect(settings.sandboxEnv).toMatchObject({ http_proxy: proxy, HTTPS_PROXY: proxy });
  expect(inside(settings)).not.toMatch(/proxy\.test|private/);
  expect(settings.secrets).toEqual(["pass%21word", "pass!word"]);
});

it("tells a JVM of the proxy, and keeps loopback and services direct", () => {
  const { sandboxEnv, files } = discoverNetwork({}, ["search"]);
  expect(sandboxEnv.NO_PROXY).toBe("localhost,127.0.0.1,::1,search");
  for (const text of [
    sandboxEnv.PITWALL_JAVA_OPTIONS,
    files[JDK_FILES.netProperties],
    files[`${sandboxEnv.GRADLE_USER_HOME}/gradle.properties`],
  ]) {
    expect(text).toContain(`https.proxyPort=${PROXY_PORT}`);
    expect(text).toMatch(/nonProxyHosts=localhost\|\S*127\.\*\S*\|search/);
  }
});

it("keeps Gradle's console plain", () => {
  const { sandboxEnv, files } = discoverNetwork({});
  expect(files[`${sandboxEnv.GRADLE_USER_HOME}/gradle.properties`]).toMatch(/^org\.gradle\.console=plain$/m);
});

describe("the person's registries go inside without their credentials", () => {
  it("for npm and Yarn", async () => {
    const HOME = folderWith({
      ".npmrc": `registry=https://old.test/\n; @no:registry=https://no.test/
@team:registry = "https://me:hidden-1@team.test/npm/"\n//team.test/npm/:_authToken=\${TOKEN}\n`,
      ".yarnrc.yml":
        "npmScopes:\n  team:\n    npmRegistryServer: https://yarn.test\n    npmAuthToken: hidden-3\n",
    });
    const settings = discover({ HOME, TOKEN: "hidden-2", NPM_CONFIG_REGISTRY: "https://npm.test/" });
    expect(settings.files[`${HOME_PATH}/.npmrc`]).toBe(
      "registry=https://npm.test/\n@team:registry=https://team.test/npm/\n",
    );
    expect(settings.files[`${HOME_PATH}/.yarnrc.yml`]).toContain("https://yarn.test");
    expect(settings.sandboxEnv.COREPACK_NPM_REGISTRY).toBe("https://npm.test");
    expect(inside(settings)).not.toContain("hidden");
    expect(settings.secrets).toEqual(expect.arrayContaining(["hidden-1", "hidden-2", "hidden-3"]));
    await expectRegistries(settings, "npm.test", "team.test", "yarn.test");
  });

  it("for pip and uv", async () => {
    const HOME = folderWith({
      ".config/pip/pip.conf": `[global]\nindex_url = https://hidden-token@pip.test/simple
extra-index-url =\n    https://one.test/simple\n    https://me:hidden==@two.test/simple\nfind-links = /opt/wheels\n`,
      ".config/uv/uv.toml": `[[index]]\nurl = "https://extra.test/simple" # ours
[[index]]\nurl = 'https://uv.test/simple'\ndefault = true\n`,
    });
    const settings = discoverNetwork({ HOME });
    expect(settings.sandboxEnv).toMatchObject({
      PIP_INDEX_URL: "https://pip.test/simple",
      PIP_EXTRA_INDEX_URL: "https://one.test/simple https://two.test/simple",
      UV_DEFAULT_INDEX: "https://uv.test/simple",
      UV_INDEX: "https://extra.test/simple",
    });
    expect(inside(settings)).not.toMatch(/hidden|wheels/);
    expect(settings.secrets).toEqual(expect.arrayContaining(["hidden-token", "hidden=="]));
    await expectRegistries(settings, "pip.test", "two.test", "uv.test", "extra.test");
  });

  it("for pip, whose values may hold ; and #, and beside a uv.toml that does not parse", () => {
    const HOME = folderWith({
      ".config/pip/pip.conf": "[global]\n  # ours\n  index-url = https://me:hid;den@pip.test/simple\n",
      ".config/uv/uv.toml": "[[index\n",
    });
    const settings = discoverNetwork({ HOME });
    expect(settings.sandboxEnv.PIP_INDEX_URL).toBe("https://pip.test/simple");
    expect(settings.secrets).toContain("hid;den");
  });

  it("for cargo", async () => {
    const HOME = folderWith({
      ".cargo/config.toml": `[source.crates-io]\nreplace-with = 'mirror'
[source."mirror"]\nregistry = "sparse+https://mirror.test/index/"
[registries]\nteam = { index = "sparse+https://team.test/", token = "hidden-token" }\n`,
    });
    const settings = discover({ HOME });
    expect(settings.files[`${settings.sandboxEnv.CARGO_HOME}/config.toml`]).toBe(
      `source.crates-io.replace-with = "mirror"
source.mirror.registry = "sparse+https://mirror.test/index/"
registries.team.index = "sparse+https://team.test/"\n`,
    );
    expect(settings.secrets).toContain("hidden-token");
    await expectRegistries(settings, "mirror.test", "team.test");
  });

  it("for Maven, whose mirrors and active profiles count", async () => {
    const HOME = folderWith({
      ".m2/settings.xml": `<settings xmlns="http://schema.test/SETTINGS/1.0.0">
        <servers><server><id>ours</id><password>hidden-1</password></server></servers>
        <mirrors>
          <mirror><id>ours</id><mirrorOf>*</mirrorOf><url>https://me:hidden-2@\${env.MIRROR}/maven</url></mirror>
          <mirror><id>stop</id><mirrorOf>a</mirrorOf><url>https://blocked.test/</url><blocked>true</blocked></mirror>
        </mirrors>
        <profiles>
          <profile><id>on</id><properties><key>hidden-3</key></properties>
            <repositories><repository><id>team</id><url>https://team.test/</url></repository></repositories></profile>
          <profile><id>off</id>
            <repositories><repository><id>old</id><url>https://off.test/</url></repository></repositories></profile>
        </profiles>
        <activeProfiles><activeProfile>on</activeProfile></activeProfiles></settings>`,
    });
    const settings = discover({ HOME, MIRROR: "mirror.test" });
    expect(settings.files[`${HOME_PATH}/.m2/settings.xml`]).toContain("<url>https://mirror.test/maven</url>");
    expect(inside(settings)).not.toMatch(/hidden|off\.test/);
    expect(settings.secrets).toEqual(expect.arrayContaining(["hidden-1", "hidden-2"]));
    await expectRegistries(settings, "mirror.test", "team.test");
  });

  it("for Go", async () => {
    const HOME = folderWith({ ".config/go/env": "GOPROXY=https://me:hidden@one.test|two.test,direct\n" });
    const settings = discover({ HOME, GOSUMDB: "sums.test+abc+key" });
    expect(settings.sandboxEnv.GOPROXY).toBe("https://one.test|two.test,direct");
    await expectRegistries(settings, "one.test", "two.test", "sums.test");
  });
});

describe("what tools and registries say", () => {
  const printing = (text: string) => `#!/bin/sh\necho '${text}'\n`;

  it("learns a default from the tool, on its own port only", async () => {
    const PATH = folderWith({
      npm: printing("https://npm.test/"),
      go: printing("https://go.test,direct\nsums.test"),
    });
    const settings = discover({ HOME: folderWith({}), PATH });
    await expectRegistries(settings, "npm.test", "go.test", "sums.test");
    expect(await settings.isRegistry("npm.test", 22)).toBe(false);
    expect(await settings.isRegistry("direct", 443)).toBe(false);
  });

  it("points Yarn at npm's registry only if the person has no Yarn", () => {
    const yarnFiles = (tools: Record<string, string>) => {
      const { files } = discover({ PATH: folderWith(tools), NPM_CONFIG_REGISTRY: "https://npm.test/" });
      return [files[`${HOME_PATH}/.yarnrc`], files[`${HOME_PATH}/.yarnrc.yml`]];
    };
    expect(yarnFiles({})).toEqual(Array(2).fill(expect.stringContaining('"https://npm.test/"')));
    expect(yarnFiles({ yarn: printing("https://yarn.test") })).toEqual([undefined, undefined]);
  });

  it("learns Yarn's default from Corepack when there is no Yarn", async () => {
    const refusal = "cannot reach https://yarn.test/yarn/-/yarn-0.0.0.tgz, see https://help.test/";
    const PATH = folderWith({ corepack: `#!/bin/sh\necho '${refusal}' >&2\nexit 1\n` });
    const settings = discover({ HOME: folderWith({}), PATH });
    await expectRegistries(settings, "yarn.test");
    expect(await settings.isRegistry("help.test", 443)).toBe(false);
  });

  it("does not run a project's own tools", async () => {
    const project = folderWith({ "node_modules/.bin/npm": printing("https://npm.test/") });
    const settings = discover({ HOME: folderWith({}), PATH: `${project}/node_modules/.bin` });
    expect(await settings.isRegistry("npm.test", 443)).toBe(false);
  });

  it("learns where an index keeps its files, once, and no local address", async () => {
    const asked: unknown[] = [];
    const index = createServer(({ url }, response) => {
      asked.push(url);
      if (url === "/simple/pip/") return void response.writeHead(302, { location: "/moved/" }).end();
      response.end(`<a href="https://files.test/pip-1.whl#sha256=0"></a><a href="https://about.test/"></a>
        <a href="https://localhost/pip-2.whl"></a>`);
    });
    const help = `Base URL of the Python Package Index (default\n http://127.0.0.1:${await serve(index)}/simple).`;
    const env = { HOME: folderWith({}), PATH: folderWith({ pip: printing(help) }) };
    await expectRegistries(discover(env), "files.test");
    expect(await discover(env).isRegistry("about.test", 443)).toBe(false);
    expect(await discover(env).isRegistry("localhost", 443)).toBe(false);
    expect(asked).toEqual(["/simple/pip/", "/moved/"]);
  });

  it("trusts a private CA, here and inside, beside the public roots", async () => {
    const file = `${folderWith({})}/ca.pem`;
    const request =
      "req -x509 -newkey rsa:2048 -nodes -subj /CN=ca -addext subjectAltName=IP:127.0.0.1 -keyout -";
    const pem = execFileSync("openssl", [...request.split(" "), "-out", file], { stdio: "pipe" });
    const cert = readFileSync(file, "utf8");
    const port = await serve(
      createSecureServer({ key: pem, cert }, (_, response) =>
        response.end('{"dl":"https://dl.test/{crate}"}'),
      ),
    );
    const settings = discover({
      NODE_EXTRA_CA_CERTS: `${folderWith({ "both.pem": `${pem}${cert}` })}/both.pem`,
      CARGO_REGISTRIES_TEAM_INDEX: `sparse+https://127.0.0.1:${port}/`,
    });
    await expectRegistries(settings, "dl.test");
    expect(settings.hostPorts).toEqual([port]);

    const fileOf = (variable: string) => settings.files[settings.sandboxEnv[variable] ?? ""];
    expect(fileOf("NODE_EXTRA_CA_CERTS")).toContain(cert.trim());
    expect(fileOf("SSL_CERT_FILE")).toContain(cert.trim());
    expect(fileOf("PIP_CERT")).toContain(rootCertificates[0]);
    expect(inside(settings)).not.toContain("PRIVATE KEY");

    const store = Buffer.from(settings.files[JDK_FILES.cacerts] ?? "");
    expect(store.includes(new X509Certificate(cert).raw)).toBe(true);
    // A CA that only the person's Java trusts is kept too.
    writeFileSync(`${file}.jks`, store);
    const { files } = discover({ MAVEN_OPTS: `-Djavax.net.ssl.trustStore=${file}.jks` });
    expect(Buffer.from(files[JDK_FILES.cacerts] ?? "").includes(new X509Certificate(cert).raw)).toBe(true);
  });
});
