<?xml version="1.0" encoding="utf-8"?>
<testsuites>
	<testcase name="adds" time="0.001812" classname="test"/>
	<testsuite name="laps" time="0.005205" disabled="0" errors="0" tests="2" failures="1" skipped="1">
		<testcase name="counts" time="0.001673" classname="test"/>
		<testsuite name="fastest" time="0.002085" disabled="0" errors="0" tests="2" failures="1" skipped="1">
			<testcase name="is lap #3" time="0.001536" classname="test" failure="Expected values to be strictly equal:2 !== 3">
				<failure type="testCodeFailure" message="Expected values to be strictly equal:2 !== 3">
Error [ERR_TEST_FAILURE]: Expected values to be strictly equal:

2 !== 3

    at new Promise (&lt;anonymous>)
    at Array.map (&lt;anonymous>) {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: AssertionError [ERR_ASSERTION]: Expected values to be strictly equal:
  
  2 !== 3
  
      at TestContext.&lt;anonymous> (file:///workspace/laps.test.mjs:7:36)
      at Test.runInAsyncScope (node:async_hooks:206:9)
      at Test.run (node:internal/test_runner/test:796:25)
      at Test.start (node:internal/test_runner/test:702:17)
      at node:internal/test_runner/test:1133:71
      at node:internal/per_context/primordials:482:82
      at new Promise (&lt;anonymous>)
      at new SafePromise (node:internal/per_context/primordials:450:29)
      at node:internal/per_context/primordials:482:9
      at Array.map (&lt;anonymous>) {
    generatedMessage: true,
    code: 'ERR_ASSERTION',
    actual: 2,
    expected: 3,
    operator: 'strictEqual'
  }
}
				</failure>
			</testcase>
			<testcase name="in the rain" time="0.000139" classname="test">
				<skipped type="skipped" message="true"/>
			</testcase>
		</testsuite>
	</testsuite>
	<testcase name="sectors" time="0.000213" classname="test" failure="later">
		<skipped type="todo" message="true"/>
		<failure type="testCodeFailure" message="later">
[Error [ERR_TEST_FAILURE]: later] {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: Error: later
      at TestContext.&lt;anonymous> (file:///workspace/laps.test.mjs:11:47)
      at Test.runInAsyncScope (node:async_hooks:206:9)
      at Test.run (node:internal/test_runner/test:796:25)
      at Test.processPendingSubtests (node:internal/test_runner/test:526:18)
      at Suite.postRun (node:internal/test_runner/test:889:19)
      at Suite.run (node:internal/test_runner/test:1150:10)
      at async Test.processPendingSubtests (node:internal/test_runner/test:526:7)
}
		</failure>
	</testcase>
	<testcase name="prints" time="0.002788" classname="test" failure="firstok 7 - only text">
		<failure type="testCodeFailure" message="firstok 7 - only text">
[Error [ERR_TEST_FAILURE]: first
ok 7 - only text] {
  code: 'ERR_TEST_FAILURE',
  failureType: 'testCodeFailure',
  cause: Error: first
  ok 7 - only text
      at TestContext.&lt;anonymous> (file:///workspace/laps.test.mjs:12:67)
      at Test.runInAsyncScope (node:async_hooks:206:9)
      at Test.run (node:internal/test_runner/test:796:25)
      at Test.processPendingSubtests (node:internal/test_runner/test:526:18)
      at Test.postRun (node:internal/test_runner/test:889:19)
      at Test.run (node:internal/test_runner/test:835:12)
      at async Test.processPendingSubtests (node:internal/test_runner/test:526:7)
}
		</failure>
	</testcase>
	<!-- tests 6 -->
	<!-- suites 2 -->
	<!-- pass 2 -->
	<!-- fail 2 -->
	<!-- cancelled 0 -->
	<!-- skipped 1 -->
	<!-- todo 1 -->
	<!-- duration_ms 172.191636 -->
</testsuites>
