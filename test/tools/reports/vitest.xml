<?xml version="1.0" encoding="UTF-8" ?>
<testsuites name="vitest tests" tests="3" failures="1" errors="0" time="0.008962656">
    <testsuite name="laps.test.js" timestamp="2026-12-25T07:07:37.381Z" tests="3" failures="1" errors="0" skipped="1" time="0.008962656">
        <testcase classname="laps.test.js" name="adds" time="0.00141054">
        </testcase>
        <testcase classname="laps.test.js" name="laps &gt; fastest" time="0.006059452">
            <failure message="expected 2 to be 3 // Object.is equality" type="AssertionError">
AssertionError: expected 2 to be 3 // Object.is equality

- Expected
+ Received

- 3
+ 2

 ❯ laps.test.js:2:58
            </failure>
        </testcase>
        <testcase classname="laps.test.js" name="laps &gt; rain" time="0">
            <skipped/>
        </testcase>
    </testsuite>
</testsuites>
