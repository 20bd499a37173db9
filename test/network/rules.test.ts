import { describe, expect, it } from "vitest";
import { upstreamFor } from "../../src/engine/services/network/dial.ts";
import {
  hostRule,
  isLocalHost,
  isPublicAddress,
  matchesHost,
} from "../../src/engine/services/network/hosts.ts";

describe("addresses", () => {
  it.each(
    `0.0.0.0 10.1.2.3 100.64.0.0 100.127.255.255 127.8.8.8 169.254.1.1 172.16.0.0 172.31.255.255 192.168.1.1
    198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fe80::1%eth0 fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1
    ::ffff:b00:1 ::a00:1 64:ff9b::a00:1 2002:a00:1:: 2001::1 2001:db8::1`.split(/\s+/),
  )("%s is local", (address) => {
    expect([isPublicAddress(address), isLocalHost(address)]).toEqual([false, true]);
  });

  it.each(["11.0.0.0", "100.63.255.255", "100.128.0.0", "172.15.255.255", "172.32.0.0", "2a00::1"])(
    "%s is public",
    (address) => expect([isPublicAddress(address), isLocalHost(address)]).toEqual([true, false]),
  );

  it("knows only localhost's names without resolving", () => {
    const names = ["localhost", "app.localhost", "localhost.test", "mylocalhost"];
    expect(names.filter(isLocalHost)).toEqual(["localhost", "app.localhost"]);
    expect(names.filter(isPublicAddress)).toEqual([]);
  });
});

describe("host patterns", () => {
  it.each([
    ["a.test", "a.test", 443, true],
    ["A.Test.", "a.test", 80, true],
    ["a.test", "a.test", 22, false],
    ["a.test", "b.a.test", 443, false],
    ["a.test:22", "a.test", 22, true],
    ["a.test:22", "a.test", 443, false],
    ["*.a.test", "c.b.a.test", 443, true],
    ["*.a.test:22", "b.a.test", 22, true],
    ["*.a.test", "a.test", 443, false],
    ["*.a.test", "ba.test", 443, false],
    ["*.0.1", "10.0.0.1", 443, false],
    ["*", "a.test", 443, false],
    ["::1", "::1", 80, true],
    ["[0::1]:81", "::1", 81, true],
  ])("%s for %s:%i is %s", (pattern, host, port, expected) => {
    expect(matchesHost(pattern, host, port)).toBe(expected);
  });

  it.each([
    ["a.test", 443, "a.test"],
    ["a.test", 8443, "a.test:8443"],
    ["2a00::1", 22, "[2a00::1]:22"],
  ])("saves %s:%i as %s", (host, port, rule) => {
    expect(hostRule(host, port)).toBe(rule);
    expect(matchesHost(rule, host, port)).toBe(true);
  });
});

describe("the choice of an upstream proxy", () => {
  it.each([
    ["", "a.test", true],
    ["", "localhost", false],
    ["*", "a.test", false],
    ["b.test, a.test", "x.a.test", false],
    [".a.test", "a.test", false],
    ["a.test", "ba.test", true],
    ["a.test:80", "a.test", true],
    ["10.0.0.0/8", "10.1.1.1", false],
    ["10.0.0.0/8,not/valid", "11.1.1.1", true],
  ])("with NO_PROXY=%s, for %s, is %s", (NO_PROXY, host, isUsed) => {
    const upstream = upstreamFor({ HTTPS_PROXY: "proxy.test:3128", NO_PROXY }, "https", { host, port: 443 });
    expect(upstream?.host).toBe(isUsed ? "proxy.test" : undefined);
  });

  it("does not go around a proxy that it cannot speak to", () => {
    const env = { ALL_PROXY: "socks5://proxy.test" };
    expect(() => upstreamFor(env, "https", { host: "a.test", port: 443 })).toThrow(/not an http or https/);
  });
});
