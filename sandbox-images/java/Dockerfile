# The sandbox image for Maven and Gradle projects. On a Debian base without them, it installs Debian's.
ARG VERSION=21
ARG BASE=maven:3-eclipse-temurin-${VERSION}
# It has the newest Gradle that runs on this Java.
ARG GRADLE_IMAGE=gradle:jdk${VERSION}

FROM ${GRADLE_IMAGE} AS gradle
RUN mkdir -p /opt/gradle

FROM ${BASE}
COPY --from=gradle /opt/gradle /opt/gradle
RUN [ ! -e /opt/gradle/bin/gradle ] || ln -sf /opt/gradle/bin/gradle /usr/local/bin/gradle

# The toolchains of a mixed repository's other languages.
ARG PACKAGES=
RUN apt-get update \
  && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
    bash ca-certificates curl git less make perl procps unzip \
    $(command -v javac > /dev/null || echo default-jdk-headless) \
    $(command -v mvn > /dev/null || echo maven) \
    $(command -v gradle > /dev/null || echo gradle) \
    ${PACKAGES} \
  && rm -rf /var/lib/apt/lists/*

# The official image names a folder here, which a project's mvnw would pass to Maven as a goal.
ENV MAVEN_CONFIG=

# The engine writes the proxy and the CAs to these files, which spares every JVM the announcement of JAVA_TOOL_OPTIONS.
# This comes last, since the JDK trusts nothing until then.
RUN jdk=$(dirname "$(dirname "$(readlink -f "$(command -v javac)")")") \
  && for file in $(find "$jdk/" -name net.properties -o -name cacerts); do \
    ln -sf "/run/pitwall/${file##*/}" "$file"; \
  done
ENV PITWALL_JDK_LINKED=1
