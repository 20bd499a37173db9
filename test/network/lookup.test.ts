import { lookup } from "node:dns/promises";
import { beforeEach, expect, it, onTestFinished, vi } from "vitest";
import { addressesOf, dial, Refusal } from "../../src/engine/services/network/dial.ts";
import { echo, exchange, serve, tcpServer } from "./support.ts";

vi.mock("node:dns/promises", () => ({ lookup: vi.fn() }));
const resolver = vi.mocked(lookup);
const DIRECT = { upstream: () => null, privateCas: () => [] };

beforeEach(() => void resolver.mockReset().mockResolvedValue([{ address: "127.0.0.1", family: 4 }]));

it("asks the resolver once for a burst of connections, and still judges each", async () => {
  const target = { host: "burst.test", port: await serve(tcpServer(echo)), named: true };
  const greet = async () => exchange(await dial(DIRECT, target), "hello");
  expect(await Promise.all(Array.from({ length: 20 }, greet))).toEqual(Array(20).fill("hello"));
  expect(await greet()).toBe("hello");
  await expect(dial(DIRECT, { ...target, named: false })).rejects.toThrow(Refusal);
  expect(resolver).toHaveBeenCalledOnce();
});

it("follows a name that has moved", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  await addressesOf("moving.test");
  resolver.mockResolvedValue([{ address: "127.0.0.2", family: 4 }]);
  vi.runAllTimers();
  expect(await addressesOf("moving.test")).toEqual(["127.0.0.2"]);
});

it("does not keep a failure", async () => {
  resolver.mockRejectedValueOnce(new Error("EAI_AGAIN"));
  await expect(addressesOf("flaky.test")).rejects.toThrow("EAI_AGAIN");
  expect(await addressesOf("flaky.test")).toEqual(["127.0.0.1"]);
});
