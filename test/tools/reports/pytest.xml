<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="1" failures="1" skipped="1" tests="4" time="0.042" timestamp="2026-12-25T07:07:36.689985+00:00"><testcase classname="test_laps" name="test_adds" time="0.000" /><testcase classname="test_laps" name="test_fastest" time="0.000"><failure message="AssertionError: é &amp; &lt;b&gt;&#10;assert [1, 2] &lt; [1, 1]">&gt;   def test_fastest(): assert [1, 2] &lt; [1, 1], "é &amp; &lt;b&gt;"
                        ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
E   AssertionError: é &amp; &lt;b&gt;
E   assert [1, 2] &lt; [1, 1]

test_laps.py:5: AssertionError</failure></testcase><testcase classname="test_laps" name="test_track" time="0.000"><error message="failed on setup with &quot;OSError: no track&quot;">@pytest.fixture
&gt;   def track(): raise OSError("no track")
                 ^^^^^^^^^^^^^^^^^^^^^^^^^
E   OSError: no track

test_laps.py:3: OSError</error></testcase><testcase classname="test_laps" name="test_rain" time="0.000"><skipped type="pytest.skip" message="unconditional skip">/workspace/test_laps.py:7: unconditional skip</skipped></testcase></testsuite></testsuites>