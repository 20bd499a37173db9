import { execFileSync } from "node:child_process";
import path from "node:path";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";

const PHONE = { viewport: { width: 375, height: 720 }, deviceScaleFactor: 2, isMobile: true, hasTouch: true };

/** One real Chromium for a file's tests. With SCREENSHOTS set to a folder, `look` saves each screen there. */
export function usePhones() {
  let browser;
  beforeAll(async () => {
    const executablePath =
      process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
    browser = await chromium.launch({ executablePath });
  });
  afterAll(() => browser?.close());

  return async function openPhone(url, { prepare, ...options } = {}) {
    const context = await browser.newContext({ ...PHONE, ...options });
    context.setDefaultTimeout(45_000);
    const page = await context.newPage();
    const errors = [];
    page.on("pageerror", (error) => errors.push(error.message));
    page.on("console", (line) => /Content Security Policy/.test(line.text()) && errors.push(line.text()));
    onTestFinished(async () => {
      await context.close();
      expect(errors).toEqual([]);
    });
    await prepare?.(page);
    await page.goto(url);

    return {
      page,
      see: (text) => page.getByText(text).first().waitFor(),
      text: () => page.locator("body").innerText(),
      tap: (role, name) => page.getByRole(role, { name }).first().tap(),
      type: (label, text) => page.getByLabel(label).fill(text),

      /** Fails if anything is cut off at the side of the screen. */
      async look(name) {
        const { SCREENSHOTS } = process.env;
        if (SCREENSHOTS) await page.screenshot({ path: path.join(SCREENSHOTS, `${name}.png`) });
        const tooWide = await page
          .locator("body *:not(.ruler)")
          .evaluateAll(
            (all, width) =>
              all
                .filter(
                  (one) =>
                    one.getBoundingClientRect().right > width + 1 ||
                    (one.matches("button") && one.scrollWidth > one.clientWidth),
                )
                .map((one) => one.outerHTML),
            PHONE.viewport.width,
          );
        expect(tooWide).toEqual([]);
      },
    };
  };
}
