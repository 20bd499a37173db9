import { describe, expect, test, vi } from "vitest";
import { screenshot } from "../../src/engine/runtimes/builtin/tools/screenshot.ts";
import { createProxy } from "../../src/engine/services/network/proxy.ts";
import { discoverNetwork, PROXY_PORT } from "../../src/engine/services/network/settings.ts";
import { engineOn, eventually, onePerBackend, type Variant } from "../sandbox/harness.ts";
import { specFor } from "../sandbox/spec.ts";

// Where a sandbox has no browser, these install one from npm's real registry.

const FORM = '<h1>Sign in</h1><form><input name="email"><input name="city"><input type="password"></form>';

/** Prints its port, and one that it has given up. */
const SERVER = `
  const { createServer } = require("http");
  const routes = {
    "/never": () => console.error("never answered"),
    "/empty": (response) => response.writeHead(500).end(),
    "/moved": (response) => response.writeHead(302, { location: "/missing" }).end(),
    "/leaves": (response) => response.end("<html><script>location = '/empty'</script>"),
    "/zip": (response) => response.writeHead(200, { "content-type": "application/zip" }).end("PK"),
    "/cdn": (response) => response.end('<!doctype html><link rel="stylesheet" href="https://cdn.test/a.css">${FORM}'),
    "/loop": (response) => response.end("<h1>Busy</h1><script>setInterval(() => { for (;;); }, 100)</script>"),
  };
  const missing = (response) => response.writeHead(404).end("<h1>Not here</h1>");
  const server = createServer(({ url }, response) => (routes[url] ?? missing)(response)).listen(0, "127.0.0.1", () => {
    const other = createServer().listen(0, "127.0.0.1", () => {
      const { port } = other.address();
      other.close(() => console.log(server.address().port, port));
    });
  });`;

/** Puts every program but the browsers on the PATH. */
const HIDE_BROWSERS = `
  [[ -d ~/bin ]] || { mkdir ~/bin; for folder in \${PATH//:/ }; do ln -s "$folder"/* ~/bin 2> /dev/null; done; rm -f ~/bin/*chrom*; }
  PATH=~/bin`;

async function serving(variant: Variant, { hidesBrowsers = false } = {}) {
  const network = variant.name === "none" ? null : discoverNetwork(process.env);
  const spec = specFor({ env: network?.sandboxEnv ?? {}, cpus: 2, memoryBytes: 2 ** 31 });
  const box = await (await engineOn(variant)).open(spec);
  const asked: string[] = [];
  if (network) {
    const decide = async (host: string, port: number) => {
      if (await network.isRegistry(host, port)) return { allowed: true, named: true };
      asked.push(host);
      return new Promise(() => undefined);
    };
    await (await box.tunnel).listen(PROXY_PORT, createProxy({ settings: () => network, decide }));
  }
  for (const [file, content] of Object.entries({ ...network?.files, "server.cjs": SERVER, "a b.html": FORM }))
    await box.control.run('mkdir -p "$(dirname "$1")" && cat > "$1"', {
      args: [file],
      input: Buffer.from(content),
    });
  const [port, closedPort] = (await box.output("head -1 < <(node server.cjs)")).trim().split(" ");

  const hiding = { run: (script, options) => box.control.run(`${HIDE_BROWSERS}\n${script}`, options) };
  const sandbox = hidesBrowsers ? { ...box, control: hiding } : box;
  const runtime = { task: { binding: { sandbox: { backend: variant.name } } } };
  const look = (url: string, signal = new AbortController().signal): Promise<string> =>
    screenshot
      .prepare({ url })
      .run({ sandbox, runtime, signal })
      .then(
        ({ text }) => text,
        ({ message }) => `Failed: ${message}`,
      );
  return { ...box, look, asked, site: `http://127.0.0.1:${port}`, closedPort };
}

describe.each(onePerBackend.filter(({ name }) => name !== "kubernetes"))("$title", (variant) => {
  if (variant.name !== "none")
    test("without a browser, the agent is told a way to get one that works", async () => {
      const { look, run, asked, site } = await serving(variant, { hidesBrowsers: true });
      const [, install] = /has no Chromium.*run `(.*)`.*the developer can/.exec(await look("a b.html"));
      expect(await run(install)).toMatchObject({ exitCode: 0 });
      expect(await look(`${site}/moved`)).toMatch(/\(HTTP 404\), 1280x800 pixels.\nThe console follows/);
      expect(asked).toEqual([]);
    });

  // The bundled images have no browser.
  if (variant.name !== "docker")
    test("a file is shown, and an interrupted browser leaves nothing", async () => {
      const { look, site, control, shown, count } = await serving(variant);
      expect(await look("a b.html#top")).toMatch(
        /^Screenshot of file:.*a%20b.html#top, .*\nThe console has no errors.$/,
      );

      const scripts = vi.spyOn(control, "run");
      const abort = new AbortController();
      const looking = look(`${site}/never`, abort.signal);
      await eventually(shown).toContain("never answered");
      abort.abort(new Error("Paused."));
      expect(await looking).toBe("Failed: Paused.");
      const [folder] = scripts.mock.calls[0][1].args;
      await eventually(() => count(folder)).toBe(0);
      expect(await control.run("[[ -e $1 ]]", { args: [folder] })).toMatchObject({ exitCode: 1 });
    });
});

describe.each(onePerBackend.filter(({ name }) => name === "bubblewrap"))("$title", (variant) => {
  test("a call ends when it is interrupted, even if the sandbox's relay does not answer", async () => {
    const box = await serving(variant);
    const abort = new AbortController();
    const connect = () => (abort.abort(new Error("Paused.")), new Promise(() => undefined));
    vi.spyOn(await box.tunnel, "connect").mockImplementation(connect);
    expect(await box.look("a b.html", abort.signal)).toBe("Failed: Paused.");
  });

  test("where there is no page, the agent is told why", async () => {
    const { look, site, closedPort } = await serving(variant);
    expect(await look(`0.0.0.0:${closedPort}`)).toContain(
      `Failed: Nothing is listening at localhost:${closedPort}.`,
    );
    expect(await look(`${site}/empty`)).toMatch(/^Failed: .*HTTP 500 with no page/);
    expect(await look(`${site}/leaves`)).toMatch(/error page .* went on to .*empty, which did not load/);
    expect(await look(`${site}/zip`)).toMatch(/^Failed: .*is a download/);
    expect(await look(`${site}/never`)).toMatch(/^Failed: .*did not answer in 15 seconds/);
  });

  test("a page that hangs is still shown, and only the page's own hosts are asked about", async () => {
    const { look, site, asked } = await serving(variant);
    const [waiting, busy] = [await look(`${site}/cdn`), await look(`${site}/loop`)];
    expect(waiting).toMatch(/had not finished loading.*\n.*waiting for https:..cdn.test.a.css/);
    expect(busy).toContain("A script kept the page from responding");
    expect(waiting + busy).not.toContain("blank");
    expect([...new Set(asked)]).toEqual(["cdn.test"]);
  });

  test("Playwright's and Puppeteer's browsers are found, and one that does not start says why", async () => {
    const { look, run } = await serving(variant, { hidesBrowsers: true });
    const install = (file: string, script: string) =>
      run(
        `mkdir -p "$(dirname ${file})"; printf '#!/bin/sh\\n%s\\n' '${script}' > ${file}; chmod +x ${file}`,
      );
    await install("~/.cache/ms-playwright/chromium-1200/chrome-linux64/chrome", "echo libnss3.so is missing");
    expect(await look("a b.html")).toMatch(
      /would start:\n.*chromium-1200.*\nlibnss3.so is missing\nTo get one/,
    );
    await install(
      "~/.cache/puppeteer/chrome/linux-140.0/chrome-linux64/chrome",
      // It prints nothing after its address.
      'PATH=/usr/bin; chromium "$@" 2>&1 | grep --line-buffered ^DevTools',
    );
    expect(await look("a b.html")).toMatch(/^Screenshot of/);
  });
});
