import { spawn } from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import { tmpdir } from "node:os";
import { Duplex, PassThrough, Transform } from "node:stream";
import { expect, onTestFinished, test, vi } from "vitest";
import { encodeFrame } from "../../src/sandbox/tunnel.ts";
import { dialCommand, KeeperClient, keeperCommand } from "../../src/sandbox/keeper.ts";
import { SandboxError } from "../../src/sandbox/sandbox.ts";

const until = (check) => vi.waitFor(check, { timeout: 60_000, interval: 20 });

/** A keeper on this machine. Each stream breaks after `budget()` bytes in either direction, in mid-frame. */
function localKeeper({ budget = () => Infinity, timeoutSeconds = 60, env = {} } = {}) {
  const socket = `@pitwall-test-${randomUUID()}`;
  const run = ([program, ...args]) =>
    spawn(program, args, { cwd: tmpdir(), stdio: ["pipe", "pipe", "inherit"] });
  const child = run(keeperCommand(socket, timeoutSeconds));
  onTestFinished(() => void child.kill("SIGKILL"));
  const line = { dials: 0, isDown: false, causes: [], cut: () => undefined };

  async function dial() {
    if (child.exitCode !== null || child.signalCode) throw new SandboxError("The keeper is gone.");
    if (line.isDown) throw new Error("the line is down");
    line.dials++;
    const bridge = run(dialCommand(socket));
    const breaking = (left = budget()) =>
      new Transform({
        transform(bytes, _encoding, done) {
          if (left > 0) this.push(bytes.subarray(0, left));
          if ((left -= bytes.length) <= 0) setImmediate(() => bridge.kill("SIGKILL"));
          done();
        },
      });
    const writable = breaking();
    writable.pipe(bridge.stdin.on("error", () => undefined));
    line.cut = () => bridge.kill("SIGKILL");
    return Duplex.from({ readable: bridge.stdout.pipe(breaking()), writable }).on("close", line.cut);
  }
  const keeper = new KeeperClient(env, {
    dial,
    timeoutSeconds: 60,
    onDisconnect: (cause) => line.causes.push(cause),
  });
  return { keeper, line, child, socket };
}

function collect(stream) {
  const chunks = [];
  stream.on("data", (chunk) => chunks.push(chunk));
  return () => Buffer.concat(chunks);
}

if (process.platform === "linux") {
  test("bytes pass both ways once and in order, wherever the streams break", async () => {
    let round = 0;
    const { keeper, line } = localKeeper({ budget: () => [7, 300_001, 30, 170_003, 500_009][round++ % 5] });
    const sent = [randomBytes(1_000_000), randomBytes(600_000)];
    const echoes = sent.map((bytes) => {
      const pipe = keeper.pipe();
      pipe.write("exec cat\n");
      pipe.write(bytes);
      return collect(pipe);
    });
    await until(() => expect(echoes.map((echo) => echo().length)).toEqual(sent.map(({ length }) => length)));
    expect(echoes.map((echo, index) => echo().equals(sent[index]))).toEqual([true, true]);
    expect(line.dials).toBeGreaterThan(5);
    await keeper.quit();
  });

  test("a shell outlives an outage, and gets the keys and the size that were sent during it", async () => {
    const { keeper, line, child } = localKeeper({ env: { GIVEN: "a=b\nc" } });
    const terminal = keeper.terminal();
    const shown = collect(terminal.stream);
    terminal.stream.write("exec bash --norc\nkept=$GIVEN; stty size </dev/tty\n");
    await until(() => expect(String(shown())).toContain("30 120"));

    line.isDown = true;
    line.cut();
    await until(() => expect(line.causes.at(-1)).toBe("the line is down"));
    expect(keeper.wasDisconnected(0)).toBe(true);
    await terminal.resize({ cols: 91, rows: 17 });
    terminal.stream.write("echo $kept $(stty size)\n");
    line.isDown = false;
    await until(() => expect(String(shown())).toContain("a=b c 17 91"));
    expect([line.causes.at(-1), keeper.wasDisconnected(0)]).toEqual([null, false]);

    const exited = once(child, "exit");
    expect([await keeper.quit(), await keeper.ended, (await exited)[0]]).toEqual([true, null, 0]);
  });

  test("a pipe that nobody reads holds up no other, and a second engine is turned away", async () => {
    const { keeper, socket } = localKeeper();
    const [flood, other] = [keeper.pipe(), keeper.pipe()];
    flood.write("exec yes\n");
    other.write("exec cat\n");
    await until(() => expect(flood.readableLength).toBeGreaterThan(0));

    const [program, ...args] = dialCommand(socket);
    const second = spawn(program, args);
    const heard = collect(second.stdout);
    second.stdin.write(encodeFrame("H", 2 ** 20, Buffer.from("another token")));
    await once(second, "close");
    expect(heard()).toHaveLength(0);

    other.write("fine");
    expect(String(await once(other, "data"))).toBe("fine");
    expect(flood.readableLength).toBeLessThanOrEqual(2 ** 19);
    await keeper.quit();
  });

  test("a keeper that hears nothing ends by itself, and a write that waited for it fails", async () => {
    const { keeper, line, child } = localKeeper({ timeoutSeconds: 1 });
    const pipe = keeper.pipe();
    await until(() => expect(line.causes).toContain(null));
    line.isDown = true;
    line.cut();
    const written = new Promise((resolve) => pipe.write(Buffer.alloc(2 ** 21), resolve));
    expect(await once(child, "exit")).toEqual([0, null]);
    expect(await keeper.ended).toBe("The keeper is gone.");
    expect(await written).toBeInstanceOf(Error);
  });
}

test("a stream that goes silent is replaced, and a keeper that confirms too much is given up", async () => {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => void vi.useRealTimers());
  const answers = [];
  async function dial() {
    answers.push(new PassThrough());
    return Duplex.from({ readable: answers.at(-1), writable: new PassThrough().resume() });
  }
  const options = { dial, timeoutSeconds: 60, onDisconnect: () => undefined };
  expect(() => new KeeperClient({ BIG: "x".repeat(70_000) }, options)).toThrow(/BIG is longer than 64 KiB/);
  const keeper = new KeeperClient({}, options);
  await vi.advanceTimersByTimeAsync(30_000);
  await until(() => expect(answers).toHaveLength(2));
  answers[1].write(encodeFrame("H", 5));
  expect(await keeper.ended).toMatch(/broke the protocol: a receipt came for what was not sent/);
});
