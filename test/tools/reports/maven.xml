<?xml version="1.0" encoding="UTF-8"?>
<testsuite xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:noNamespaceSchemaLocation="https://maven.apache.org/surefire/maven-surefire-plugin/xsd/surefire-test-report-3.0.xsd" version="3.0" name="race.LapsTest" time="0.518" tests="5" errors="3" skipped="0" failures="1">
  <testcase name="fastest" classname="race.LapsTest" time="0.101">
    <failure message="expected: &lt;3&gt; but was: &lt;2&gt;" type="org.opentest4j.AssertionFailedError"><![CDATA[org.opentest4j.AssertionFailedError: expected: <3> but was: <2>
	at org.junit.jupiter.api.AssertionFailureBuilder.build(AssertionFailureBuilder.java:151)
	at org.junit.jupiter.api.AssertionFailureBuilder.buildAndThrow(AssertionFailureBuilder.java:132)
	at org.junit.jupiter.api.AssertEquals.failNotEqual(AssertEquals.java:197)
	at org.junit.jupiter.api.AssertEquals.assertEquals(AssertEquals.java:150)
	at org.junit.jupiter.api.AssertEquals.assertEquals(AssertEquals.java:145)
	at org.junit.jupiter.api.Assertions.assertEquals(Assertions.java:531)
	at race.LapsTest.fastest(LapsTest.java:7)
]]></failure>
  </testcase>
  <testcase name="fine" classname="race.LapsTest" time="0.004"/>
  <testcase name="time(int)[1]" classname="race.LapsTest" time="0.109">
    <error message="no base time" type="java.lang.IllegalStateException"><![CDATA[java.lang.IllegalStateException: no base time
	at race.LapsTest.lapTime(LapsTest.java:4)
	at race.LapsTest.time(LapsTest.java:5)
]]></error>
  </testcase>
  <testcase name="time(int)[2]" classname="race.LapsTest" time="0.013">
    <error message="no base time" type="java.lang.IllegalStateException"><![CDATA[java.lang.IllegalStateException: no base time
	at race.LapsTest.lapTime(LapsTest.java:4)
	at race.LapsTest.time(LapsTest.java:5)
]]></error>
  </testcase>
  <testcase name="total" classname="race.LapsTest" time="0.002">
    <error message="no base time" type="java.lang.IllegalStateException"><![CDATA[java.lang.IllegalStateException: no base time
	at race.LapsTest.lapTime(LapsTest.java:4)
	at race.LapsTest.total(LapsTest.java:6)
]]></error>
  </testcase>
</testsuite>